"""The mixtures of documents under a fixed model, in this process or across a cluster."""
