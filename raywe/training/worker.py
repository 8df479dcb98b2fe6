"""A worker's share of a training run, the same in this process and on Ray Train."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import torch

from raywe.config.network import LoopSettings
from raywe.storage.artifact import ArtifactWriter
from raywe.training.checkpoint import Checkpoints, Report
from raywe.training.loop import Task, Trainer
from raywe.training.pools import PoolReader, PoolStream
from raywe.training.team import Team
from raywe.training.tuning import tuned


@dataclass(frozen=True)
class Worker:
    """Where one rank computes, with whom, and where its news and checkpoints go."""

    device: torch.device
    threads: int
    team: Team = field(default_factory=Team)
    observe: Callable[[Report], None] = lambda report: None
    checkpoints: Checkpoints | None = None
    read_pools: PoolReader = map

    def share_of(self, stream: PoolStream) -> PoolStream:
        """This rank's part of `stream`."""
        return replace(
            stream, rank=self.team.rank, ranks=self.team.size, read_pools=self.read_pools
        )

    def train(self, task: Task, settings: LoopSettings) -> dict[str, Any]:
        """Train `task.model` in place, from the checkpoint if there is one, and sum the run up."""
        with tuned(self.threads):
            summary = Trainer(task, settings, self.team, self.checkpoints).run(self.observe)
        return summary | {"parameters": sum(p.numel() for p in task.model.parameters())}


class Trained(Protocol):
    def write(self, writer: ArtifactWriter) -> None: ...


Plan = Callable[[Worker], Trained]
"""Builds a network and its `Task`, and has the worker train it. It is pickled for Ray."""
