# The endpoint on a running cluster: `serve deploy deploy/serve.yaml`.
# It needs RAYWE_API_KEY in the environment that Ray was started in, on every node.
http_options:
  host: 0.0.0.0
  port: 8000
  request_timeout_s: 45  # For requests that wait in the proxy while no replica is up.
logging_config:
  enable_access_log: false  # It would hold query strings.

applications:
  - name: raywe
    route_prefix: /
    import_path: raywe.distributed.serve_app:build
    args:  # The settings of `raywe serve`. Every node must be able to read the models.
      models: [s3://my-bucket/en-fr/alignment]
      min_replicas: 2
      max_replicas: 8
