"""Kernels of the spaces."""
