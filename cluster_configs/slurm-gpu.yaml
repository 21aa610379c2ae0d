# Like slurm.yaml, with one GPU for each worker. Add --device cuda, and install the [gpu] extra on the nodes.
# Slurm sets each job's CUDA_VISIBLE_DEVICES, so "cuda" is that job's own GPU.
type: slurm
workers: 2
wait: 1 hour
options:
  cores: 8
  memory: 64GB
  walltime: "04:00:00"
  job_name: disco-dist-worker
  job_extra_directives: ["--gres=gpu:1"]
  # queue: gpu
  shared_temp_directory: "~"
  log_directory: worker-logs
  job_script_prologue:
    - export NUMBA_CACHE_DIR="${NUMBA_CACHE_DIR-$HOME/.cache/disco-dist/$(hostname)}"
