"""Input with named columns."""
