"""Explaining a result: sentences, plots, the HTML report and exports."""
