"""The sampler in Numba, for CPU cores. Its files mirror those of `gpu`."""
