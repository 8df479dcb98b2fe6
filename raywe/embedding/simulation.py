"""Many workers and shards in one process, to study the merge without a cluster."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from raywe.embedding.checkpoint import State
from raywe.embedding.store import Shard, ShardedStore, Update
from raywe.embedding.word2vec import Plan, run_worker
from raywe.storage.artifact import ArtifactWriter


class InProcessShards:
    """A `Transport` for workers that are threads."""

    def __init__(self, plan: Plan, state: State, shards: int) -> None:
        self.shards, self.bytes_moved = shards, 0
        self.failure: BaseException | None = None
        self.parts = [
            Shard(*Shard.arguments(plan.model, state, plan.schedule.workers, k, shards))
            for k in range(shards)
        ]
        self.changed = threading.Condition()

    def request(self, round: int, rows: list[np.ndarray]) -> Callable[[], list[np.ndarray]]:
        with self.changed:
            self._reach(round)
            values = [part.pull(wanted) for part, wanted in zip(self.parts, rows, strict=True)]
        return lambda: values

    def push(self, updates: list[Update]) -> None:
        with self.changed:
            self._reach(updates[0].round)
            for part, update in zip(self.parts, updates, strict=True):
                part.push(update)
                self.bytes_moved += 2 * (update.rows.nbytes + update.deltas.nbytes)  # Both ways.
            self.changed.notify_all()

    def write(self, round: int, writer: ArtifactWriter) -> None:
        with self.changed:
            self._reach(round)
        for k, part in enumerate(self.parts):
            part.state.write_shard(writer, k)

    def _reach(self, round: int) -> None:
        self.changed.wait_for(lambda: self.failure or self.parts[0].rounds_done >= round)
        if self.failure:
            raise self.failure


def simulate(plan: Plan, state: State, shards: int = 2) -> tuple[State, int]:
    """The state that `plan`'s workers would reach on a cluster, and the bytes they would move."""
    transport = InProcessShards(plan, state, shards)

    def work(rank: int) -> None:
        engine = plan.engine()
        try:
            run_worker(
                plan,
                engine,
                ShardedStore(plan.model, engine, transport, rank),
                rank,
                len(state.ledger),
            )
        except BaseException as error:
            with transport.changed:
                transport.failure = error
                transport.changed.notify_all()
            raise

    with ThreadPoolExecutor(plan.schedule.workers) as pool:
        list(pool.map(work, range(plan.schedule.workers)))
    tables = [part.state.table for part in transport.parts]
    return State.from_shards(tables, transport.parts[0].state.ledger), transport.bytes_moved
