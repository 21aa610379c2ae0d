"""The exact search for points without dense coordinates."""
