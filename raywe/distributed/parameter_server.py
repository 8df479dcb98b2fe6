"""Shards of the table as Ray actors, and the workers' way to them."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import ray
from threadpoolctl import threadpool_limits

from raywe.embedding.checkpoint import State
from raywe.embedding.store import Shard, Update
from raywe.storage.artifact import ArtifactWriter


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
        await self._reach(update.round)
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


def start_servers(count: int, workers: int) -> list[Any]:
    # Servers work while the workers wait, so they need no cores of their own.
    actor = ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(ParameterServer)
    # Each worker parks a few calls. Were there no room for the last push, all would wait for ever.
    return [actor.options(max_concurrency=1000 + 4 * workers).remote() for _ in range(count)]


class ActorTransport:
    """A `Transport` to `ParameterServer` actors."""

    def __init__(self, servers: list[Any]) -> None:
        self.servers, self.shards = servers, len(servers)
        self.pushes: list[Any] = []

    def request(self, round: int, rows: list[np.ndarray]) -> Callable[[], list[np.ndarray]]:
        pulls = [s.pull.remote(round, part) for s, part in zip(self.servers, rows, strict=True)]

        def wait() -> list[np.ndarray]:
            # A failed push must raise here, or the pulls would wait for ever.
            while ray.wait(pulls, num_returns=len(pulls), timeout=1)[1]:
                self._check_pushes()
            return ray.get(pulls)

        return wait

    def push(self, updates: list[Update]) -> None:
        self._check_pushes()
        self.pushes += [s.push.remote(part) for s, part in zip(self.servers, updates, strict=True)]

    def write(self, round: int, writer: ArtifactWriter) -> None:
        self.flush()
        ray.get([server.write.remote(round, writer, k) for k, server in enumerate(self.servers)])

    def flush(self) -> None:
        ray.get(self.pushes)
        self.pushes = []

    def _check_pushes(self) -> None:
        done, self.pushes = ray.wait(self.pushes, num_returns=len(self.pushes) or 1, timeout=0)
        ray.get(done)
