"""Clusterers that work from a tree. Labels are int32 in input order: clusters from 0, noise -1, omitted rows -2."""
