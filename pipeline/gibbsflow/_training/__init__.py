"""From a corpus to a model: the Gibbs loop on Dask."""
