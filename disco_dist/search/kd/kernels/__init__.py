"""Kernels that build and search k-d trees."""
