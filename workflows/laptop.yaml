# Exact scores for two clusterings of the same points, in threads, from one tree.
#
#   python workflows/make_data.py laptop
#   disco-dist run workflows/laptop.yaml
points: data/laptop/points.zarr
labellings:
  original: data/laptop/labels.zarr
  merged: data/laptop/merged.zarr
method: exact
out: results/laptop
