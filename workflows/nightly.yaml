# A check of each night's clustering, which exits with status 3 when that gets worse.
# nightly.crontab submits nightly.sbatch, which runs this file. By hand:
#
#   python workflows/make_data.py nightly
#   disco-dist run workflows/nightly.yaml
#   python workflows/make_data.py nightly --mislabel 0.05
#   disco-dist run workflows/nightly.yaml                    # misses max_drop
points: data/nightly/points.zarr
labellings:
  production: data/nightly/labels.zarr
workers: 2  # inside the allocation that nightly.sbatch asks for
memory_limit: 2GB
out: results/nightly
thresholds:
  min_score: 0.3
  max_drop: 0.02
  baseline: last_passed  # keep failing until the score recovers; `previous` fails on the first night only
