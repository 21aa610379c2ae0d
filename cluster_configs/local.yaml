# Worker processes on this machine. Everything listens on loopback only, the dashboard included.
# Traffic is encrypted with a key made for the run, which keeps out other users of the machine.
type: local
workers: 2
options:  # arguments of distributed.LocalCluster
  memory_limit: 2GB  # for each worker
