import os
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


@pytest.fixture(scope="module")
def private_ray():
    """One private Ray for a module's tests."""
    from raywe.distributed.runtime import ray_cluster

    with ray_cluster():
        yield
