# The endpoint, as the Service raywe-serve-svc on port 8000.
# For KubeRay 1.6 or later. It has not been run on Kubernetes; see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: raywe
spec:
  serveConfigV2: |
    logging_config:
      enable_access_log: false
    http_options:
      request_timeout_s: 45  # For requests that wait in the proxy while no replica is up.
    applications:
      - name: raywe
        route_prefix: /
        import_path: raywe.distributed.serve_app:build
        args:
          models: [s3://my-bucket/en-fr/alignment]
          min_replicas: 2
          max_replicas: 8
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray-head
              image: raywe:0.1.0
              envFrom:
                - secretRef: {name: raywe}  # RAYWE_API_KEY, and the bucket's credentials.
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: raywe:0.1.0
                envFrom:
                  - secretRef: {name: raywe}
                resources:
                  requests: {cpu: "4", memory: 8Gi}
                  limits: {cpu: "4", memory: 8Gi}
