"""Unattended runs: job files, their thresholds and their history."""
