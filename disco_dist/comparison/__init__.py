"""Comparing labellings of one data set, by DISCO and by the classic indices."""
