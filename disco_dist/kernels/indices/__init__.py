"""The classic validity indices."""
