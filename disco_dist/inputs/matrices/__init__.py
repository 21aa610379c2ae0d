"""Input whose columns have no names."""
