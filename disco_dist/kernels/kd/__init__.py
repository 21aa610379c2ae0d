"""K-d trees, for few dimensions."""
