"""Setting torch up for the hardware at hand."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from raywe.training.allocator import keep_freed_memory

_HAS_WIDE_KERNELS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
_FEWEST_VALUES = 2048
"""Smaller products do not repay the kernel that oneDNN generates for each new shape."""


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
    """`states @ weight.T`, with its gradient, by the fastest library."""
    if not _suits_onednn(states, weight):
        return torch.nn.functional.linear(states, weight)
    rows = _Projection.apply(states.reshape(-1, states.shape[-1]), weight)
    return rows.unflatten(0, states.shape[:-1])


def product(left: Tensor, right: Tensor) -> Tensor:
    """`left @ right` for two matrices that need no gradient. The result may lie transposed."""
    if not _suits_onednn(left, right):
        return left @ right
    if not left.is_contiguous() and left.numel() > right.numel():
        return product(right.T, left.T).T  # oneDNN would copy the first one.
    weight = right.T if right.is_contiguous() else right.T.contiguous()
    return torch.ops.mkldnn._linear_pointwise(left, weight, None, "none", [], "")


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    """torch gives float32 products to MKL, which leaves AVX-512 unused on AMD's CPUs."""
    is_plain = left.is_cpu and left.dtype == right.dtype == torch.float32
    return _HAS_WIDE_KERNELS and is_plain and min(left.numel(), right.numel()) >= _FEWEST_VALUES


class _Projection(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(states, weight)
        return product(states.contiguous(), weight.T)

    @staticmethod
    def backward(ctx: Any, by_result: Tensor) -> tuple[Tensor, Tensor]:
        states, weight = ctx.saved_tensors
        by_result = by_result.contiguous()
        return product(by_result, weight), product(by_result.T, states)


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
