"""What this process may compute on."""

import ctypes
import os
from typing import Literal

import psutil

from raywe.errors import InputError


def usable_cores() -> int:
    """Cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def require_memory(needed: int, what: str, advice: str) -> None:
    """Refuse at once what could not fit in this machine's memory."""
    total = psutil.virtual_memory().total
    if needed > total:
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
