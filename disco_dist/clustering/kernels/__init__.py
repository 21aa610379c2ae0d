"""Kernels of the clusterers."""
