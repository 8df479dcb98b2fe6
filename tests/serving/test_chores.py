import subprocess
import sys

PROBE = """
import threading, time
from raywe.serving.chores import repeat

calls, is_under_way = [], threading.Event()

def chore():
    calls.append(None)
    if len(calls) == 1:
        raise OSError("the store is down")
    is_under_way.set()
    time.sleep(0.2)
    print("finished")

repeat(0.01, chore)
is_under_way.wait()
"""


def test_a_chore_outlasts_a_failure_and_the_exit_waits_for_it():
    done = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True, timeout=60)
    assert "finished" in done.stdout and "the store is down" in done.stderr
