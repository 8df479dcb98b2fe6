"""Shards of the table as Ray actors, and the workers' way to them."""

import asyncio
import time
from typing import Any

import numpy as np
import ray
from threadpoolctl import threadpool_limits

from raywe.embedding.checkpoint import State
from raywe.embedding.store import Shard, Update
from raywe.storage.artifact import ArtifactWriter


@ray.remote(num_cpus=0)  # Servers work while the workers wait, so they need no cores of their own.
class ParameterServer:
    """One `Shard`. Whoever asks for a round's rows waits until the round before is merged."""

    async def load(self, *arguments: Any) -> None:
        threadpool_limits(1, "blas")
        self.shard, self.merged = Shard(*arguments), asyncio.Condition()
        self.first_pull = self.last_push = 0.0

    async def _reach(self, round: int) -> None:
        async with self.merged:
            await self.merged.wait_for(lambda: self.shard.rounds_done >= round)

    async def pull(self, round: int, rows: np.ndarray) -> np.ndarray:
        self.first_pull = self.first_pull or time.perf_counter()
        await self._reach(round)
        return self.shard.pull(rows)

    async def push(self, update: Update) -> None:
        with np.errstate(all="ignore"):
            self.shard.push(update)
        self.last_push = time.perf_counter()
        async with self.merged:
            self.merged.notify_all()

    async def write(self, round: int, writer: ArtifactWriter, shard: int) -> None:
        await self._reach(round)
        self.shard.state.write_shard(writer, shard)

    async def state(self, round: int) -> State:
        await self._reach(round)
        return self.shard.state

    async def seconds(self) -> float:
        return self.last_push - self.first_pull

    async def rounds_done(self) -> int:
        return self.shard.rounds_done


class ActorTransport:
    """A `Transport` to `ParameterServer` actors."""

    def __init__(self, servers: list[Any]) -> None:
        self.servers, self.shards = servers, len(servers)
        self.pushes: list[Any] = []

    def pull(self, round: int, rows: list[np.ndarray]) -> list[np.ndarray]:
        pulls = [s.pull.remote(round, part) for s, part in zip(self.servers, rows, strict=True)]
        self.flush()  # A failed push must raise here, or the pull would wait for ever.
        return ray.get(pulls)

    def push(self, updates: list[Update]) -> None:
        self.pushes = [s.push.remote(part) for s, part in zip(self.servers, updates, strict=True)]

    def write(self, round: int, writer: ArtifactWriter) -> None:
        self.flush()
        ray.get([server.write.remote(round, writer, k) for k, server in enumerate(self.servers)])

    def flush(self) -> None:
        ray.get(self.pushes)
        self.pushes = []
