"""Running a command for its time, its memory and its JSON result."""

import json
import sys
import tempfile
import time
from contextlib import suppress

import psutil


def measure(command: list, memory: bool = False) -> dict:
    """With `memory`, also the peak of all its processes together, shared pages counted once."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=log)
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            time.sleep(0.1 * len(family))  # Reading a process's maps is not free.
        status, seconds = process.wait(), time.perf_counter() - start
        output.seek(0), log.seek(0)
        if status:
            sys.exit(log.read().decode())
        return json.load(output) | {"seconds": seconds, "peak_gb": peak / 1e9}


def raywe_command(*arguments: object, **settings: object) -> list:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    return [sys.executable, "-m", "raywe", *arguments, *flags, "--json"]
