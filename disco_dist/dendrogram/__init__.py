"""From neighbour lists to the dendrogram, whole or in pieces."""
