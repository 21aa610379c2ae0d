"""Kernels that several searches share."""
