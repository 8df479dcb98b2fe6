import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture
def confined(shared, tmp_path):
    """Runs `scenario(cluster)` with a `LocalCluster`, where only loopback can be reached."""
    wrapper = shared / "bin" / "loopback-only"
    if not wrapper.exists():
        pytest.skip(f"{wrapper} is missing")

    def run(scenario):
        script = Path(__file__).with_name("local_cluster.py")
        where = [scenario.__code__.co_filename, scenario.__name__, tmp_path]
        with subprocess.Popen([wrapper, sys.executable, script, *where], process_group=0) as child:
            try:
                assert child.wait() == 0, "the scenario failed: see its output"
            finally:
                if child.poll() is None:
                    os.killpg(child.pid, signal.SIGTERM)

    return run
