# A DaskCluster for dask-kubernetes' operator; ../kubernetes.yaml has the commands.
# The Dockerfile here makes the image, which must hold the same version of disco-dist as the client.
# Pods share no disk, so the points, the tree and the output must be URLs such as s3://.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: disco-dist
spec:
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: &image disco-dist:0.3.0
          args:
            - dask
            - scheduler
            - --preload=disco_dist.deploy.tls_errors
            - --protocol=tls
            - --host=0.0.0.0
            - --port=8786
            - --dashboard-address=127.0.0.1:8787
            - --tls-ca-file=/etc/dask-tls/ca.pem
            - --tls-cert=/etc/dask-tls/cert.pem
            - --tls-key=/etc/dask-tls/key.pem
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
          readinessProbe:
            tcpSocket: {port: tcp-comm}
          volumeMounts: &mounts
            - {name: tls, mountPath: /etc/dask-tls, readOnly: true}
      volumes: &volumes
        - name: tls
          secret: {secretName: disco-dist-tls}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: disco-dist
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
  worker:
    replicas: 2
    spec:
      containers:
        - name: worker
          image: *image
          args:
            - dask
            - worker
            - $(DASK_SCHEDULER_ADDRESS)
            - --name=$(DASK_WORKER_NAME)
            - --preload=disco_dist.deploy.tls_errors
            - --preload-nanny=disco_dist.deploy.tls_errors
            - --nthreads=4
            - --memory-limit=8GB
            - --dashboard-address=127.0.0.1:0
            - --tls-ca-file=/etc/dask-tls/ca.pem
            - --tls-cert=/etc/dask-tls/cert.pem
            - --tls-key=/etc/dask-tls/key.pem
          env:
            - name: DASK_SCHEDULER_ADDRESS  # the operator's default is tcp://
              value: tls://disco-dist-scheduler:8786
          envFrom:
            - secretRef: {name: disco-dist-storage, optional: true}  # AWS_ACCESS_KEY_ID and the like
          resources:
            requests: {cpu: "4", memory: 8Gi}
            limits: {memory: 8Gi}
          volumeMounts: *mounts
      volumes: *volumes
