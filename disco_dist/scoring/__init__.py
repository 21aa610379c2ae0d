"""Everything that is done for each labelling."""
