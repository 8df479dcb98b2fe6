"""Reaching Ray: the cluster that the user named, or a private one that lives for one block."""

import logging
import os
import secrets
import shlex
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._raylet import AuthenticationTokenLoader
from ray.job_config import JobConfig

from raywe.distributed import ADDED_VARIABLES
from raywe.distributed.sweeper import swept_if_killed
from raywe.errors import InputError
from raywe.hardware import usable_cores

log = logging.getLogger(__name__)

_private = False
_has_reported = False


@contextmanager
def ray_cluster(address: str | None = None) -> Iterator[None]:
    """Be connected to Ray for the block: `address`, RAY_ADDRESS, or else a private Ray.

    Nested blocks share the outermost one's Ray, as does a program that called `ray.init` itself.
    Set RAYWE_RAY_LOGS=1 to see Ray's own output.
    """
    if ray.is_initialized():
        yield
        return
    verbose = bool(os.environ.get("RAYWE_RAY_LOGS"))
    with ExitStack() as stack:
        # `ray.init` replaces these two for good.
        stack.callback(_handle_sigterm, signal.getsignal(signal.SIGTERM))
        stack.callback(_put_back, {"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT")})
        if not verbose:
            stack.enter_context(_ray_silenced())
        # For Ray, `local` means a new Ray on this machine. Ours is that, and private.
        address = address or os.environ.get("RAY_ADDRESS") or "local"
        if address == "local":
            stack.enter_context(_private_ray(verbose))
        else:
            stack.callback(ray.shutdown)
            _connect(address, verbose)
        yield


@contextmanager
def with_variables(**values: str) -> Iterator[None]:
    """Set environment variables for the block.

    `mock.patch.dict` would end by emptying the environment, under Ray's threads and the user's.
    """
    earlier = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        _put_back(earlier)


def _put_back(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _connect(address: str, verbose: bool) -> None:
    global _has_reported
    if "://" in address:  # The Jobs API, or Ray Client, through which Ray Data does not work.
        raise InputError(
            f"{address}: raywe must run on a node of the cluster. Start it with `ray job submit`, "
            "or give the head's HOST:6379; to run here, unset RAY_ADDRESS and --address"
        )
    try:
        with _without_driver_metrics() if _has_reported else nullcontext():
            _init(address=address, log_to_driver=verbose, runtime_env={"env_vars": ADDED_VARIABLES})
        _has_reported = True
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(f"cannot reach Ray at {address}: {error}") from None


def _without_driver_metrics() -> AbstractContextManager[object]:
    """A driver that connects in this block finds no metrics agent, as in Ray's minimal install.

    `ray.shutdown` stops only the first metrics thread that a process starts. Later ones live on,
    and crash the process if they wake while it exits. Turning collection off stops none of them.
    """
    return mock.patch.object(Node, "metrics_agent_port", -1)


def is_private() -> bool:
    """Whether Ray is our own: one machine, which will not grow."""
    return _private


def private_environment(home: Path) -> dict[str, str]:
    """Variables under which Ray stays on loopback, reports nothing and probes nothing.

    Ray's API server asks cloud metadata addresses where it runs, even with reporting off, unless
    its home folder says so. `home` is made into such a folder.
    """
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return {
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


@contextmanager
def _private_ray(verbose: bool) -> Iterator[None]:
    global _private
    with ExitStack() as stack:
        # Under /tmp, because the path of Ray's sockets may not exceed 107 bytes.
        parent = os.environ.get("RAY_TMPDIR", "/tmp" if os.name == "posix" else None)
        folder = stack.enter_context(
            tempfile.TemporaryDirectory(prefix="raywe-", dir=parent, ignore_cleanup_errors=True)
        )
        environment = private_environment(Path(folder))
        home = environment.pop("HOME")
        start_api_server = services.start_api_server

        def start_api_server_at_home(*args: Any, **options: Any) -> Any:
            with with_variables(HOME=home):  # Workers keep the user's own HOME.
                return start_api_server(*args, **options)

        stack.enter_context(with_variables(**environment, RAY_worker_niceness="0"))
        # Under `uv run`, Ray would pack up the working folder, corpora and all, for its workers.
        for switch in ("ENABLE_RAY_CLUSTER", "RAY_ENABLE_UV_RUN_RUNTIME_ENV"):
            stack.enter_context(mock.patch.object(ray_constants, switch, False))
        stack.enter_context(
            mock.patch.object(services, "start_api_server", start_api_server_at_home)
        )
        stack.enter_context(_without_driver_metrics())
        AuthenticationTokenLoader.instance().reset_cache()
        stack.callback(AuthenticationTokenLoader.instance().reset_cache)
        stack.callback(ray.shutdown)
        log.info("starting a private Ray")
        _init(
            address="local",
            num_cpus=usable_cores(),
            include_dashboard=False,
            log_to_driver=verbose,
            runtime_env=_this_python(),
            _temp_dir=folder,
        )
        stack.enter_context(swept_if_killed(folder, _raylet_pid()))
        _private = True
        try:
            yield
        finally:
            _private = False


def _this_python() -> dict[str, str] | None:
    """Ray gives Python's path to a shell unquoted. With a space in it, a run would hang."""
    quoted = shlex.quote(sys.executable)
    return None if quoted == sys.executable or os.name != "posix" else {"py_executable": quoted}


def _raylet_pid() -> int:
    node = ray._private.worker.global_worker.node
    (raylet,) = node.all_processes[ray_constants.PROCESS_TYPE_RAYLET]
    return raylet.process.pid


class _SameImports(JobConfig):
    """Workers import from the working folder only if this process does.

    Ray would put it first on their path, so that a user's own regex.py ran in place of the library.
    """

    _py_driver_sys_path: list[str]

    def _serialize(self) -> str:
        ours = set(map(os.path.realpath, sys.path))
        self._py_driver_sys_path = [
            folder for folder in self._py_driver_sys_path if os.path.realpath(folder) in ours
        ]
        return super()._serialize()


def _init(**options: Any) -> None:
    on_sigterm = signal.getsignal(signal.SIGTERM)
    ray.init(job_config=_SameImports(), **options)
    if callable(on_sigterm):
        _handle_sigterm(on_sigterm)  # Ray's handler skips our clean-up.


def _handle_sigterm(handler: Any) -> None:
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


def _ignore(*_args: Any, **_options: Any) -> None:
    pass


@contextmanager
def _ray_silenced() -> Iterator[None]:
    """Drop Ray's log records here. Its libraries reset levels and handlers as they are imported."""
    make_record = logging.getLogRecordFactory()

    def make_quiet_record(name: str | None, level: int, *args: Any, **options: Any) -> Any:
        from_ray = (name or "").partition(".")[0] == "ray"
        return make_record(name, -1 if from_ray else level, *args, **options)

    logging.setLogRecordFactory(make_quiet_record)
    try:
        # Ray prints its nodes' errors to standard output, where they would spoil --json.
        with (
            warnings.catch_warnings(),
            mock.patch("ray._private.worker.print_to_stdstream", _ignore),
        ):
            warnings.filterwarnings("ignore", module=r"ray(\.|$)")
            yield
    finally:
        logging.setLogRecordFactory(make_record)
