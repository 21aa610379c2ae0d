"""Finding neighbours and light edges: one interface, and a file for each back end."""
