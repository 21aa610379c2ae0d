# One PBS job for each worker, through dask-jobqueue. Needs the [jobqueue] extra.
# The scheduler runs inside the disco-dist command, and the compute nodes must be able to reach it.
# Traffic is encrypted with a key made for the run.
# Tested with stand-ins for qsub and qdel, never on a real PBS.
type: pbs
workers: 2
wait: 1 hour  # for the queue; after that the run starts with the workers that it has
options:  # arguments of dask_jobqueue.PBSCluster
  cores: 4
  memory: 8GB
  walltime: "04:00:00"  # in quotes, or YAML reads some times as a number in base 60
  job_name: disco-dist
  # queue: workq
  # account: my-project
  # interface: ib0
  # resource_spec: nodes=1:ppn=4,mem=8gb  # Torque; the default suits PBS Pro and OpenPBS
  shared_temp_directory: "~"  # the workers read the run's key from here
  log_directory: worker-logs
  job_script_prologue:
    # A folder per node, since Numba's cache is not safe for writers on several. It holds code, so keep it private.
    - export NUMBA_CACHE_DIR="${NUMBA_CACHE_DIR-$HOME/.cache/disco-dist/$(hostname)}"
    # warmup.sh fills it, which spares the first job its compiling.
