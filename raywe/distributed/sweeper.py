"""Clearing the private Ray away after a SIGKILL, which leaves this process no time to.

The kernel kills the raylet and the GCS with their driver, but not the raylet's descendants. Of
those, the dashboard agent tries for a minute to tell the dead GCS about the dead raylet, and
Serve's HAProxy would keep its port for ever.
"""

import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_LOOK_SECONDS = 2


@contextmanager
def swept_if_killed(folder: str, raylet: int) -> Iterator[None]:
    """If this process dies within the block, another ends the rest and removes `folder`."""
    command = [sys.executable, "-P", __file__, folder, str(raylet)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as sweeper:
        try:
            yield
        finally:
            sweeper.kill()


def _sweep(folder: str, raylet: psutil.Process) -> None:
    driver = threading.Thread(target=sys.stdin.read)  # The pipe closes when the driver dies.
    driver.start()
    family: set[psutil.Process] = set()
    while driver.is_alive():  # Once they are orphans, nothing shows whose they were.
        with suppress(psutil.Error):
            family = {one for one in family if one.is_running()} | {*raylet.children(True)}
        driver.join(_LOOK_SECONDS)
    for process in family:
        with suppress(psutil.Error):
            process.kill()  # psutil spares a later holder of the same id.
    psutil.wait_procs(family, timeout=2)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _sweep(sys.argv[1], psutil.Process(int(sys.argv[2])))
