"""Exact search in many dimensions on a GPU, through PyTorch."""
