"""CUDA graphs: a small network's step is hundreds of tiny kernels, which Python launches slowly."""

from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor


def send(tensors: Sequence[Tensor], device: torch.device) -> list[Tensor]:
    """Copy host tensors to `device` without waiting for it."""
    if device.type == "cpu":
        return list(tensors)
    return [tensor.pin_memory().to(device, non_blocking=True) for tensor in tensors]


class Replayer:
    """Runs `work(*tensors)`: plainly for a new shape, and from a recording after that.

    `work` leaves its results in tensors that outlive it, and does the same for the same `key`.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._seen: set[Hashable] = set()
        self.forget()

    def forget(self) -> None:
        """Drop the recordings, because the work has changed."""
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor]]] = {}
        self._pool = torch.cuda.graph_pool_handle()

    def __call__(self, key: Hashable, work: Callable[..., None], tensors: Sequence[Tensor]) -> None:
        key = key, *(tensor.shape for tensor in tensors)
        if key in self._graphs:
            graph, inputs = self._graphs[key]
            for recorded, tensor in zip(inputs, tensors, strict=True):
                recorded.copy_(tensor.pin_memory(), non_blocking=True)
            graph.replay()
            return
        inputs = send(tensors, self._device)
        outer = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(outer)
        with torch.cuda.stream(self._stream):
            if key in self._seen:
                self._record(key, work, inputs).replay()
            else:  # Libraries set themselves up in this run, which no recording may contain.
                self._seen.add(key)
                work(*inputs)
        outer.wait_stream(self._stream)

    def _record(
        self, key: Hashable, work: Callable[..., None], inputs: list[Tensor]
    ) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as NCCL's watchdog, go on using the card meanwhile.
        graph.capture_begin(self._pool, capture_error_mode="thread_local")
        try:
            work(*inputs)
        finally:
            graph.capture_end()
        self._graphs[key] = graph, inputs
        return graph
