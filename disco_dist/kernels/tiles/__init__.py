"""Searches that measure every pair, a tile at a time: for sparse rows, and for metrics without geometry."""
