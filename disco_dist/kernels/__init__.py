"""Arrays in, arrays out. Nothing here knows Dask or Zarr."""
