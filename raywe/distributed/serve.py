"""Bringing the endpoint up on Ray Serve, and taking it down again."""

import math
import secrets
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray import serve
from ray.experimental import internal_kv
from ray.serve.context import _get_global_client
from ray.serve.exceptions import RayServeException

from raywe.config.serve import ServeJob
from raywe.distributed.fitting import last_line
from raywe.distributed.runtime import is_private
from raywe.distributed.serve_app import Placement, anywhere, application, metrics_prefix
from raywe.errors import InputError, RayweError
from raywe.hardware import usable_cores
from raywe.serving.ports import free_port
from raywe.storage import files

START_SECONDS = 900
"""Long enough for an autoscaler to bring up a node."""
PROXY_GRACE_SECONDS = 15
"""Requests may wait in a proxy, where the endpoint's timeout cannot reach."""

# Serve's defaults, of 5 to 30 s, take a proxy on a busy machine for a dead one.
_PATIENCE = {
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "120",
    "RAY_SERVE_PROXY_HEALTH_CHECK_TIMEOUT_S": "60",
    "RAY_SERVE_HAPROXY_STARTUP_TIMEOUT_S": "120",
}

# In place of the plain 500 that Serve has HAProxy send when no replica answers.
_NO_REPLICA_BODY = b'{"error":"No replica is answering; try again shortly"}'
_NO_REPLICA = (
    b"HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nretry-after: 1\r\n"
    b"content-length: %d\r\n\r\n%b" % (len(_NO_REPLICA_BODY), _NO_REPLICA_BODY)
)


@contextmanager
def deployed(job: ServeJob) -> Iterator[str]:
    """Serve the job's models on the connected Ray for the block, and yield the base URL.

    If Serve already runs there, its host and port hold, and its other applications are left alone.
    """
    with ExitStack() as stack:
        if _get_global_client(raise_if_no_controller_running=False) is None:
            job.check_exposure(job.host)
            stack.enter_context(running_serve(job.host, free_port(job.host, job.port), job.timeout))
        options = _get_global_client().http_config
        host = options.host or "0.0.0.0"
        job.check_exposure(host)
        _check_root_is_free()
        name = f"raywe-{secrets.token_hex(3)}"
        stack.callback(internal_kv._internal_kv_del, metrics_prefix(name), del_by_prefix=True)
        stack.callback(serve.delete, name)
        with _explained():
            _run(application(job, _placement(job)), name)
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        yield f"http://{f'[{host}]' if ':' in host else host}:{options.port}"


@contextmanager
def running_serve(host: str, port: int, timeout: float) -> Iterator[None]:
    """Serve itself, with no application yet."""
    host = "127.0.0.1" if host == "localhost" else host
    # Under /tmp, because the path of a socket may not exceed 107 bytes.
    with tempfile.TemporaryDirectory(prefix="rw", dir="/tmp", ignore_cleanup_errors=True) as folder:
        # HAProxy calls replicas at their node's address, and replicas listen on `host`. On a
        # cluster, the choice of proxy is left to its own environment.
        is_fast = is_private() and sys.platform == "linux" and host in ("127.0.0.1", "0.0.0.0")
        limit = math.ceil(timeout) + PROXY_GRACE_SECONDS
        variables = _PATIENCE | (_haproxy_variables(folder, limit) if is_fast else {})
        # Behind HAProxy, Serve's own limit would cost each request a timer in its replica.
        options = {"host": host, "port": port, "request_timeout_s": None if is_fast else limit}
        try:
            # The wait for the proxy has no setting, and its 60 s can be too few on a busy machine.
            with (
                _explained(),
                mock.patch("ray.serve._private.api.HTTP_PROXY_TIMEOUT", START_SECONDS),
            ):
                serve.start(
                    http_options=options,
                    logging_config={"enable_access_log": False},
                    controller_options={"runtime_env": {"env_vars": variables}},
                )
            for page in Path(folder).glob("*/500.http"):  # Read again with the application.
                page.write_bytes(_NO_REPLICA)
            if is_fast:
                _withhold_fallback_proxy()
            yield
        finally:
            serve.shutdown()


def _withhold_fallback_proxy() -> None:
    """With no replica up, HAProxy is to refuse at once, not pass requests to Serve's Python proxy.

    That one cannot even refuse as fast as an overload arrives. Its backlog then keeps the new
    replica too busy to pass a health check, and the endpoint never recovers. Serve has no setting.
    """

    def withhold(controller: Any) -> None:
        assert controller.proxy_state_manager.get_fallback_proxy_targets
        controller.proxy_state_manager.get_fallback_proxy_targets = dict

    ray.get(_get_global_client()._controller.__ray_call__.remote(withhold))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (ray.exceptions.RayError, RayServeException, RuntimeError, TimeoutError) as error:
        cause = last_line(error) or type(error).__name__
        raise RayweError(f"the endpoint did not start: {cause}") from error


def _haproxy_variables(folder: str, timeout: int) -> dict[str, str]:
    """Serve's fastest mode, with files and ports that no other instance on this machine shares."""
    files_by_name = {
        "CONFIG_FILE_LOC": "haproxy.cfg",
        "SOCKET_PATH": "a.sock",
        "EXPORTER_SOCKET_PATH": "e.sock",
        "METRICS_SOCKET_PATH": "m.sock",
        "SERVER_STATE_BASE": "",
        "SERVER_STATE_FILE": "state",
    }
    return {
        f"RAY_SERVE_HAPROXY_{key}": f"{folder}/{name}" for key, name in files_by_name.items()
    } | {
        "RAY_SERVE_ENABLE_HA_PROXY": "1",
        "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
        "RAY_SERVE_FALLBACK_PROXY_HTTP_PORT": str(free_port("127.0.0.1")),
        "RAY_SERVE_HAPROXY_TIMEOUT_SERVER_S": str(timeout),
        # These are time limits too. At the default of 250 ms, a busy replica would be taken
        # for dead.
        "RAY_SERVE_HAPROXY_HEALTH_CHECK_FASTINTER": "5s",
        "RAY_SERVE_HAPROXY_HEALTH_CHECK_DOWNINTER": "3s",
        "RAY_SERVE_HAPROXY_HEALTH_CHECK_RISE": "1",
        "RAY_SERVE_HAPROXY_METRICS_PORT": "0",
        "RAY_SERVE_HAPROXY_METRICS_ENABLED": "0",
        "RAY_SERVE_HAPROXY_NBTHREAD": str(min(4, max(1, usable_cores() // 4))),
        # By default it sends each URL, query and all, to the machine's syslog. Serve appends
        # "local0 info" to this setting, which the # turns into a comment.
        "RAY_SERVE_HAPROXY_LOG_TARGET": "stderr local0 emerg #",
        # Translating changes nothing, so a request that a dying replica dropped can be sent again.
        "RAY_SERVE_HAPROXY_RETRY_ON": "conn-failure empty-response",
        "RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S": "1",
    }


def _placement(job: ServeJob) -> Placement:
    if not (is_private() or any(map(files.is_local, job.artifacts()))):
        return anywhere(job)
    # Other nodes may not have this disk. Replicas that hold no CPU start on a full node, and on a
    # head node that offers none.
    here = ray.get_runtime_context().get_node_id()
    has_gpu = any(node["NodeID"] == here and "GPU" in node["Resources"] for node in ray.nodes())
    if job.device == "cuda" and not has_gpu:
        raise InputError("device is cuda, but this machine has no GPU for Ray; use auto or cpu")
    most = job.max_replicas or max(job.min_replicas, usable_cores() // 2)
    options = {"num_cpus": 0, "label_selector": {"ray.io/node-id": here}}
    return Placement(options, most, max(1, usable_cores() // most), has_gpu)


def _check_root_is_free() -> None:
    for name, details in _get_global_client().get_serve_details()["applications"].items():
        if details["route_prefix"] == "/":
            raise InputError(
                f"the Serve application {name!r} already answers at / on this cluster; "
                "remove it, or add raywe to its config file under another route_prefix"
            )


def _run(app: serve.Application, name: str) -> None:
    """`serve.run`, which would wait for ever for a node that does not come."""
    serve.run_many([serve.RunTarget(app, name=name)], wait_for_applications_running=False)
    deadline = time.monotonic() + START_SECONDS
    while (status := serve.status().applications[name]).status != "RUNNING":
        if status.status == "DEPLOY_FAILED" or time.monotonic() > deadline:
            messages = [one.message.strip() for one in status.deployments.values()]
            raise RuntimeError(next(filter(None, messages), status.message or "timed out"))
        time.sleep(0.1)
    _get_global_client().wait_for_proxies_serving()
