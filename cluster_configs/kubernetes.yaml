# The cluster that dask-kubernetes' operator makes from kubernetes/daskcluster.yaml, joined over TLS:
#
#   cluster_configs/make-certificates.sh cluster_configs/certificates
#   kubectl create secret generic disco-dist-tls --from-file=cluster_configs/certificates
#   kubectl apply -f cluster_configs/kubernetes/daskcluster.yaml
#   kubectl port-forward service/disco-dist-scheduler 8786 &
#
# KubeCluster is not used because it speaks only unencrypted tcp://. Never run on a real Kubernetes.
type: scheduler
address: tls://127.0.0.1:8786  # from a pod in the same namespace: tls://disco-dist-scheduler:8786
workers: 2  # how many to wait for: the manifest's replicas
tls:
  ca_file: certificates/ca.pem
  cert: certificates/cert.pem
  key: certificates/key.pem
options:  # arguments of distributed.Client
  direct_to_workers: false  # only the scheduler's port is forwarded
