"""Explaining a result: the map of its points, plots, the HTML report and exports."""
