"""The codes of rows that are in no cluster. Clusters count from 0."""

NOISE = -1
OMITTED = -2
