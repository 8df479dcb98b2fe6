"""A torch process group that stays on this machine, for the private Ray.

torch's usual meeting point is a TCP store, which listens on every interface and asks for no token.
"""

import os
import sys
import uuid
from dataclasses import dataclass
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch.config import TorchConfig, _TorchBackend


@dataclass
class LocalTorchConfig(TorchConfig):
    """Ranks meet through a file in `folder`, and then talk over loopback."""

    folder: str = ""

    @property
    def backend_cls(self) -> type:
        return _LocalBackend


class _LocalBackend(_TorchBackend):
    def on_start(self, workers: Any, config: LocalTorchConfig) -> None:
        meeting, size = f"file://{config.folder}/{uuid.uuid4().hex}", len(workers)
        ray.get(
            [
                workers.execute_single_async(rank, _join, config.backend, meeting, rank, size)
                for rank in range(size)
            ]
        )


def _join(backend: str, meeting: str, rank: int, size: int) -> None:
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    dist.init_process_group(backend, init_method=meeting, rank=rank, world_size=size)
