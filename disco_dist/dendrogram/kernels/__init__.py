"""Kernels that build dendrograms."""
