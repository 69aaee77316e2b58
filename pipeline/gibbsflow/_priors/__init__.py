"""Where a document's own prior comes from: its covariates, its labels or its embedding."""
