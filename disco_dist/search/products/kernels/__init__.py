"""Kernels that search k-means cells by matrix products."""
