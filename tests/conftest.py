import logging
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from raywe.hardware import resolve_device

if resolve_device("auto") == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # Read when Triton is imported.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and awkward cases that RAYWE_SHARED names."""
    if not os.environ.get("RAYWE_SHARED"):
        pytest.skip("RAYWE_SHARED is not set")
    return Path(os.environ["RAYWE_SHARED"])


@pytest.fixture(scope="session")
def cli():
    """Runs `raywe ARGS` in a process of its own, and checks its exit status."""

    def run(*args, stdin="", status=0, **options):
        command = [sys.executable, "-m", "raywe", *map(str, args)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture
def command(capfd, monkeypatch, tmp_path):
    """`cli`, in this process, which spares the imports. It returns `out` and `err`."""
    from raywe.cli import main

    def run(*args, stdin="", status=0):
        (tmp_path / ".stdin").write_bytes(stdin if isinstance(stdin, bytes) else stdin.encode())
        log, ended = logging.getLogger("raywe"), 0
        level = log.level
        capfd.readouterr()
        with monkeypatch.context() as patch, (tmp_path / ".stdin").open() as file:
            patch.setattr(sys, "argv", ["raywe", *map(str, args)])
            patch.setattr(sys, "stdin", file)
            patch.setattr(signal, "signal", lambda *_: None)
            patch.setattr(log, "handlers", [])
            patch.setattr(log, "propagate", True)
            try:
                main()
            except SystemExit as stop:
                ended = stop.code
            log.setLevel(level)
        done = capfd.readouterr()
        assert ended == status, done.err
        return done

    return run


@pytest.fixture(scope="module")
def private_ray():
    """One private Ray for a module's tests."""
    from raywe.distributed.runtime import ray_cluster

    with ray_cluster():
        yield
