import platform
import subprocess
import sys

import pytest

PROBE = """
import time, weakref, psutil
from raywe.serving import memory

class Cycle:
    pass

memory.TIDY_SECONDS = 0.01
blocks = [b"x" * 50_000 for _ in range(1000)]
memory.tend_memory()
before = psutil.Process().memory_info().rss
cycle = Cycle()
cycle.itself, gone = cycle, weakref.ref(cycle)
del blocks[:-1], cycle  # The last block keeps the heap from shrinking by itself.
while gone() or psutil.Process().memory_info().rss > before - 40e6:
    time.sleep(0.01)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc's heaps are trimmed")
def test_garbage_and_freed_memory_go_back_without_further_work():
    subprocess.run([sys.executable, "-c", PROBE], check=True, timeout=60)
