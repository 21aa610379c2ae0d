# A million points on a Slurm cluster. The points and `out` must be on a file system that the nodes share.
#
#   python workflows/make_data.py million
#   disco-dist run workflows/million.yaml
#
# Without a cluster, name ../cluster_configs/local.yaml below, or put workflows/one-node-slurm.sh before the command.
points: data/million/points.zarr
labellings:
  clusters: data/million/labels.zarr
cluster: ../cluster_configs/slurm.yaml
out: results/million
