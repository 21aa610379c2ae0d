"""Where trees, checkpoints and results are kept."""
