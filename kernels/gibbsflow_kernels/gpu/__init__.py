"""The sampler in CUDA, compiled by NVRTC and launched by CuPy. Its files mirror those of `cpu`."""
