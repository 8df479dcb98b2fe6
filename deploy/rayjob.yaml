# One job on a cluster of its own, which grows from no workers and is removed afterwards.
# For KubeRay 1.6 or later. It has not been run on Kubernetes; see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: raywe
spec:
  entrypoint: raywe run /home/ray/raywe/jobs/quickstart.yaml --out s3://my-bucket/quickstart
  backoffLimit: 2  # A second try reuses the stages that the first one finished.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 120}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: ray-head
              image: raywe:0.1.0
              envFrom:
                - secretRef: {name: raywe}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: ray-worker
                image: raywe:0.1.0
                envFrom:
                  - secretRef: {name: raywe}
                resources:
                  requests: {cpu: "8", memory: 16Gi}
                  limits: {cpu: "8", memory: 16Gi}
