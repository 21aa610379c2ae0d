# Each night: check the production labels, cluster the points anew, and exit with status 3 if either changes much.
# nightly.crontab submits nightly.sbatch, which runs this file. By hand:
#
#   python workflows/make_data.py nightly
#   disco-dist run workflows/nightly.yaml
#   python workflows/make_data.py nightly --night 1 --fault zeroed    # or repeated; or --mislabel 0.05
#   disco-dist run workflows/nightly.yaml                             # misses max_change
points: data/nightly/points.zarr
standardize: true
labellings:
  production: {path: data/nightly/labels.zarr, thresholds: {min_score: 0.3, max_drop: 0.02}}
  found: {tune: {}}  # {tune: {model: STORE}} stores the winner, and {predict: STORE} keeps to its clusters
workers: 2  # inside the allocation that nightly.sbatch asks for
memory_limit: 2GB
out: results/nightly
thresholds:
  max_change: 0.05  # a broken feed often raises the score
  max_rows_change: 0.5
  max_clusters_change: 0.5
  max_noise_change: 0.1
  baseline: last_passed  # so a broken night never becomes the measure of the next
