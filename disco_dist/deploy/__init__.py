"""Clusters and unattended jobs, and the YAML files that describe them."""
