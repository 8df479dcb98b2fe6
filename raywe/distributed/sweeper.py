"""Clearing the private Ray away after a SIGKILL, which leaves this process no time to.

The kernel kills the raylet and the GCS with their driver, but not the raylet's children. One, the
dashboard agent, then tries for a minute to tell the dead GCS about the dead raylet.
"""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def swept_if_killed(folder: str, pids: list[int]) -> Iterator[None]:
    """If this process dies within the block, another kills `pids` and removes `folder`."""
    command = [sys.executable, "-P", __file__, folder, *map(str, pids)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as sweeper:
        try:
            yield
        finally:
            sweeper.kill()


def _sweep(folder: str, *pids: str) -> None:
    processes = []
    for pid in pids:  # Found now, so that psutil can tell them from later holders of their ids.
        with suppress(psutil.Error):
            processes.append(psutil.Process(int(pid)))
    sys.stdin.read()  # The pipe closes when the driver dies.
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(processes, timeout=2)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _sweep(*sys.argv[1:])
