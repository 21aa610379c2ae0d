"""Kernels that guess neighbours and bound edges."""
