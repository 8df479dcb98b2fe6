"""A real `ray start` cluster and an S3 server, for scenarios that run with loopback only.

`ray start` reaches outward unless it is confined, so the `confined` fixture runs this file as a
script in a network namespace: `local_cluster.py TEST_FILE FUNCTION FOLDER`. Fixed ports are safe
there.
"""

import ctypes
import logging
import os
import runpy
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
import psutil
from moto.server import ThreadedMotoServer

DASHBOARD = "http://127.0.0.1:8265"
S3_PORT = 5555
PR_SET_CHILD_SUBREAPER = 36


class LocalCluster:
    def __init__(self, folder, stack):
        self.folder, self._stack = folder, stack
        os.environ.update(
            PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            RAY_TMPDIR=stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")),
            RAY_AUTH_TOKEN=secrets.token_hex(16),
            RAY_USAGE_STATS_REPORT_URL="disabled",
            RAY_worker_niceness="0",
            AWS_EC2_METADATA_DISABLED="true",
            XDG_CACHE_HOME=str(folder / "cache"),
        )
        stack.callback(_end_own_processes)

    def start_s3(self, bucket):
        """Call it before `start_head`, so that Ray's processes learn the address."""
        os.environ.update(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{S3_PORT}",
            AWS_ACCESS_KEY_ID="test",
            AWS_SECRET_ACCESS_KEY="test",
            AWS_DEFAULT_REGION="us-east-1",
        )
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", S3_PORT, verbose=False)
        server.start()
        self._stack.callback(server.stop)
        boto3.client("s3").create_bucket(Bucket=bucket)

    def start_head(self, *options, **variables):
        log = self.folder / "head.log"
        command = ["ray", "start", "--head", "--block", "--object-store-memory=500000000", *options]
        with log.open("w") as output:
            head = subprocess.Popen(
                command, env=os.environ | variables, stdout=output, stderr=output
            )
        self.wait_for(lambda: "Ray runtime started" in log.read_text() or head.poll() is not None)
        assert head.poll() is None, log.read_text()

    def run(self, *command):
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        print(done.stdout + done.stderr, flush=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def submit(self, *entrypoint, options=()):
        return self.run("ray", "job", "submit", "--address", DASHBOARD, *options, "--", *entrypoint)

    @staticmethod
    def wait_for(condition, seconds=180):
        deadline = time.monotonic() + seconds
        while not (value := condition()):
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.5)
        return value


def _end_own_processes():
    """Not `ray stop`, which ends every Ray on the machine."""
    while family := psutil.Process().children(recursive=True):
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(family, timeout=10)


if __name__ == "__main__":
    test_file, function, folder = sys.argv[1:]
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # A killed node's orphans stay our children.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        runpy.run_path(test_file)[function](LocalCluster(Path(folder), stack))
