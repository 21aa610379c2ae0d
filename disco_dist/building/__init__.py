"""Everything before the labels: from the user's points to a dendrogram. pipeline.py has the stages in order."""
