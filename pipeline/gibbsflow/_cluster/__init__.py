"""Starting or joining a Dask cluster, and finding out what its workers have."""
