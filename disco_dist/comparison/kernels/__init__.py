"""Kernels of the classic validity indices."""
