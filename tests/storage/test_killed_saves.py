"""SIGKILL, Ctrl-C and a full disk, at each step of a save."""

import subprocess
import sys

import pytest

# Runs in a process of its own, which has no threads and so can fork once for each step. A step is
# any operation that Python audits on the folder, or the return from a write or an fsync.
SCRIPT = """
import errno, glob, itertools, os, signal, sys
import numpy as np
from raywe.storage.artifact import Artifact, write_artifact
from raywe.storage.files import replace_file

folder, kind, fault = sys.argv[1:]
place = os.path.join(folder, "out")

def save(value):
    if kind == "file":
        with replace_file(place) as file:
            file.write(b"%d " % value * 9000)
            file.write(b"%d " % value * 9000)
        return
    with write_artifact(place, "sample") as writer:
        writer.array("first", np.full(9000, value))
        writer.array("second", np.full(9000, value))

def load():
    if kind == "file":
        values = np.loadtxt(place)
    else:
        values = np.concatenate([Artifact(place).array(name) for name in ("first", "second")])
    assert len(values) == 18000 and np.ptp(values) == 0
    return int(values[0])

def save_with_fault(at):
    steps = itertools.count()
    def step():
        if next(steps) == at:
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyboardInterrupt if fault == "interrupt" else OSError(errno.ENOSPC, "disk full")
    def audit(event, args):
        if event.startswith(("open", "os.", "shutil.", "fcntl.")) and event != "os.kill":
            step()
    def profile(frame, event, function):
        if event == "c_return" and function.__name__ in ("write", "tofile", "fsync"):
            step()
    sys.addaudithook(audit)
    sys.setprofile(profile)
    try:
        save(2)
    except BaseException:
        os._exit(1)
    os._exit(0 if next(steps) <= at else 1)

for at in itertools.count():
    save(1)  # Also shows that whatever the last fault left can be written over.
    assert not glob.glob(f"{folder}/**/*.partial", recursive=True, include_hidden=True)
    if (child := os.fork()) == 0:
        save_with_fault(at)
    finished = os.waitpid(child, 0)[1] == 0
    print(load(), end="")
    sys.stdout.flush()
    if finished:
        break
print()
print(sum(name.startswith("data-") for name in os.listdir(place)) if kind == "artifact" else 1)
"""


@pytest.mark.parametrize("fault", ["kill", "interrupt", "full"])
@pytest.mark.parametrize("kind", ["artifact", "file"])
def test_what_is_left_is_the_old_or_the_new_and_whole(tmp_path, kind, fault):
    command = [sys.executable, "-c", SCRIPT, tmp_path, kind, fault]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    versions, data_folders = done.stdout.split()
    assert versions.count("1") >= 4 and versions.endswith("2")
    assert fault != "kill" or "21" not in versions
    assert data_folders == "1"
