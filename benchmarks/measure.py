"""Running a command for its time, its memory and its JSON result."""

import json
import os
import re
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil


class PeakMemory(threading.Thread):
    """The peak of a process and its descendants together, shared pages counted once."""

    def __init__(self, process: psutil.Process) -> None:
        super().__init__(daemon=True)
        self.process, self.bytes, self.done = process, 0, threading.Event()
        self.start()

    def run(self) -> None:
        due = time.perf_counter() + 1
        while not self.done.wait(0.01):
            with suppress(psutil.Error, OSError):
                status = Path(f"/proc/{self.process.pid}/status").read_text()
                if own := re.search(r"VmHWM:\s*(\d+)", status):
                    self.bytes = max(self.bytes, 1024 * int(own[1]))
                if time.perf_counter() > due:  # Reading a process's maps is not free.
                    family = [self.process, *self.process.children(recursive=True)]
                    due = time.perf_counter() + max(1, 0.1 * len(family))
                    if len(family) > 1:
                        together = sum(member.memory_full_info().pss for member in family)
                        self.bytes = max(self.bytes, together)

    def gigabytes(self) -> float:
        self.done.set()
        self.join()
        return self.bytes / 1e9


def measure(command: list, stdin: object = None, **variables: object) -> dict:
    """`seconds`, `peak_gb`, and the JSON object that ends the command's output, if one does."""
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    with (
        open(stdin or os.devnull, "rb") as source,
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as log,
    ):
        start = time.perf_counter()
        process = psutil.Popen(
            list(map(str, command)), stdin=source, stdout=output, stderr=log, env=environment
        )
        peak = PeakMemory(process)
        status, seconds = process.wait(), time.perf_counter() - start
        figures = {"seconds": seconds, "peak_gb": peak.gigabytes()}
        output.seek(0), log.seek(0)
        if status:
            sys.exit(log.read().decode())
        last = output.read().rstrip().rpartition(b"\n")[2]
    return (json.loads(last) if last.startswith(b'{"') else {}) | figures


def flags(settings: dict) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def raywe_command(*arguments: object, **settings: object) -> list:
    return [sys.executable, "-m", "raywe", *arguments, *flags(settings), "--json"]
