# Worker processes on this machine. Everything listens on loopback only, the dashboard included.
type: local
workers: 2
options:  # arguments of distributed.LocalCluster
  memory_limit: 2GB  # for each worker
