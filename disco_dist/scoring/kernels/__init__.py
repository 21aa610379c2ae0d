"""Kernels that score points on a dendrogram."""
