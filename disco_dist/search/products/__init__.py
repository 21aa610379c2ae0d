"""The exact search in many dimensions."""
