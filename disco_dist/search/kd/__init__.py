"""The exact search in few dimensions."""
