#!/bin/sh
# Compiles the kernels into the cache that the workers of slurm.yaml and pbs.yaml read on this node.
# After installing or upgrading, run it once on each node, with disco-dist on the PATH:
#
#   srun --nodelist='node[01-08]' --cpus-per-task=3 --mem=4G cluster_configs/warmup.sh
export NUMBA_CACHE_DIR="${NUMBA_CACHE_DIR-$HOME/.cache/disco-dist/$(hostname)}"
exec disco-dist warmup
