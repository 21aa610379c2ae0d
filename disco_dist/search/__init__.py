"""Finding neighbours and light edges: one interface, and a folder for each search."""
