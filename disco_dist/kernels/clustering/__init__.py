"""Flat clusterings from a dendrogram or from neighbour lists."""
