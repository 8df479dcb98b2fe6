"""What this process may compute on."""

import ctypes
import math
import os
from functools import cache
from pathlib import Path
from typing import Literal

from raywe.errors import InputError


def usable_cores() -> int:
    """Cores this process may run on."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    if quota := _container_limit("cpu.max"):
        cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def _container_limit(name: str) -> list[int]:
    """The numbers in one of this container's cgroup files; none if it sets no limit."""
    try:
        return [int(field) for field in Path("/sys/fs/cgroup", name).read_text().split()]
    except (OSError, ValueError):
        return []


@cache
def _total_memory() -> int:
    import psutil

    return min([psutil.virtual_memory().total, *_container_limit("memory.max")])


def require_memory(needed: int, what: str, advice: str) -> None:
    """Refuse at once what could not fit in this machine's memory."""
    if needed > (total := _total_memory()):
        raise InputError(
            f"{what} need about {needed / 1e9:,.1f} GB, and this machine has "
            f"{total / 1e9:,.1f} GB; {advice}"
        )


def resolve_device(requested: Literal["auto", "cpu", "cuda"]) -> Literal["cpu", "cuda"]:
    """The device that a `device` setting means on this machine."""
    if requested != "cpu" and _has_cuda():
        return "cuda"
    if requested == "cuda":
        raise InputError("device is cuda, but torch finds no CUDA card here; use auto or cpu")
    return "cpu"


def _has_cuda() -> bool:
    try:
        # Asking the driver first spares machines without a card the import of torch.
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
