"""Kernels that all parts share, and how kernels are compiled. No kernel knows Dask or Zarr."""
