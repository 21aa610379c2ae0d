"""Cells and neighbour descent, for many dimensions."""
