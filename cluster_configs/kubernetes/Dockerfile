# The image of daskcluster.yaml. From the root of a clone, on the nodes' kind of CPU, which the kernels are made for:
#
#   docker build --file cluster_configs/kubernetes/Dockerfile --tag disco-dist:0.3.0 .
FROM python:3.14-slim
COPY pyproject.toml README.md /source/
COPY disco_dist /source/disco_dist
RUN pip install --no-cache-dir "/source[s3,anndata]"
RUN disco-dist warmup
