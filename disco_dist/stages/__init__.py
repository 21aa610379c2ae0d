"""The steps of the pipeline: each holds its per-block tasks and a short driver."""
