"""DISCO on a dendrogram."""
