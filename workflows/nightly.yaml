# Each night: check the production labels, cluster the points anew, and exit with status 3 if either changes much.
# nightly.crontab submits nightly.sbatch, which runs this file. By hand:
#
#   python workflows/make_data.py nightly
#   disco-dist run workflows/nightly.yaml
#   python workflows/make_data.py nightly --night 1 --fault zeroed    # or repeated or missing; or --mislabel 0.05
#   disco-dist run workflows/nightly.yaml                             # misses max_change
points: data/nightly/points.zarr
standardize: true
labellings:
  production: {path: data/nightly/labels.zarr, thresholds: {min_score: 0.3, max_drop: 0.02}}
  found:  # tuned anew, with each cluster that goes on under its old number
    tune: {model: results/nightly/model.zarr, previous: results/nightly/model.zarr}
workers: 2  # inside the allocation that nightly.sbatch asks for
memory_limit: 2GB
out: results/nightly
thresholds:
  max_change: 0.05  # a broken feed often raises the score
  max_rows_change: 0.5
  max_clusters_change: 0.5
  max_noise_change: 0.1
  max_share_change: 0.5  # names the cluster that has lost or gained half of its share
  baseline: last_passed  # so a broken night never becomes the measure of the next
