"""Files on any fsspec filesystem: locating, reading and publishing them."""
