"""The HTTP endpoint, without Ray: `raywe.distributed.serve_app` puts it into replicas."""
