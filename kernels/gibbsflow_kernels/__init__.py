"""The sampler behind gibbsflow, and private to it. It knows arrays, and nothing of Dask or text."""
