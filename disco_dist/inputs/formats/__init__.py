"""A reader for each kind of file and Python object."""
