"""Setting torch up for the hardware at hand."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_HAS_WIDE_KERNELS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def compute_type(precision: str, device: torch.device) -> torch.dtype:
    """bfloat16 where it has instructions of its own. Emulated, it is slower than float32."""
    if precision != "auto":
        return torch.bfloat16 if precision == "bf16" else torch.float32
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def project(states: Tensor, weight: Tensor) -> Tensor:
    """`states @ weight.T`. In inference by oneDNN, as MKL leaves AVX-512 unused on AMD's CPUs."""
    is_plain = states.is_cpu and states.dtype == torch.float32
    if _HAS_WIDE_KERNELS and is_plain and torch.is_inference_mode_enabled():
        return torch.ops.mkldnn._linear_pointwise(states, weight, None, "none", [], "")
    return torch.nn.functional.linear(states, weight)


@contextmanager
def tuned(threads: int) -> Iterator[None]:
    """Compute on `threads` threads, without the slow path for denormal numbers."""
    keep_freed_memory()
    before = torch.get_num_threads()
    torch.set_flush_denormal(True)
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        torch.set_flush_denormal(False)


def keep_freed_memory() -> None:
    """Stop glibc from giving each step's tensors back to the kernel, only to fault them in."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
