# A scheduler that is already running, and is left running. docs/reference/clusters.md shows how to start one.
type: scheduler
address: tls://127.0.0.1:8786
workers: 1  # how many to wait for
tls:  # relative to this file; make-certificates.sh writes them
  ca_file: certificates/ca.pem
  cert: certificates/cert.pem
  key: certificates/key.pem
options:  # arguments of distributed.Client
  timeout: 30s
