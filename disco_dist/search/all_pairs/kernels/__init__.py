"""Kernels that measure every pair."""
