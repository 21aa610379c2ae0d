"""The space that points are scored in: a metric, after any scaling and principal components."""
