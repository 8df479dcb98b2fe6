"""Word vectors on Ray Train, with sharded parameter servers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import ray
import ray.train
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from raywe.distributed.fitting import fit, persevere
from raywe.distributed.parameter_server import ActorTransport, start_servers
from raywe.embedding.checkpoint import State
from raywe.embedding.store import Shard, ShardedStore
from raywe.embedding.word2vec import Plan, run_worker
from raywe.progress import progress_bar


def train_on_ray(
    plan: Plan, start: Callable[[], State], resources: dict[str, float], shards: int, scratch: str
) -> tuple[State, float]:
    """Train from `start()`. Returns the end state, and the seconds from first round to last.

    Servers outlive Train's own restarts and would keep the rounds after the checkpoint. So on any
    loss, servers and workers alike are replaced, and `start()` gives the latest checkpoint.
    """
    workers = plan.schedule.workers

    def attempt() -> tuple[State, float]:
        state, servers = start(), start_servers(shards, workers)
        try:
            ray.get(
                [
                    server.load.remote(*Shard.arguments(plan.model, state, workers, k, shards))
                    for k, server in enumerate(servers)
                ]
            )
            first = len(state.ledger)
            del state
            return _run_workers(plan, servers, first, resources, scratch)
        finally:
            for server in servers:
                ray.kill(server)

    progress = plan.checkpoints.rounds if plan.checkpoints else lambda: 0
    return persevere(attempt, progress, "a worker or server")


def _run_workers(
    plan: Plan, servers: list[Any], first: int, resources: dict[str, float], scratch: str
) -> tuple[State, float]:
    shared_plan = ray.put(plan)
    with _progress_shown(plan, servers[0]):
        fit(
            DataParallelTrainer,
            lambda: _work(ray.get(shared_plan), servers, first),
            plan.schedule.workers,
            resources,
            scratch,
        )
    states = ray.get([server.state.remote(plan.schedule.rounds) for server in servers])
    seconds = ray.get(servers[0].seconds.remote())
    return State.from_shards([state.table for state in states], states[0].ledger), seconds


def _work(plan: Plan, servers: list[Any], first: int) -> None:
    rank, engine = ray.train.get_context().get_world_rank(), plan.engine()
    transport = ActorTransport(servers)
    run_worker(plan, engine, ShardedStore(plan.model, engine, transport, rank), rank, first)
    transport.flush()


@contextmanager
def _progress_shown(plan: Plan, server: Any) -> Iterator[None]:
    finished = threading.Event()

    def done() -> int:
        return plan.tokens_before(ray.get(server.rounds_done.remote(), timeout=60))

    def follow() -> None:
        with suppress(ray.exceptions.RayError):
            start = done()
            while not finished.wait(0.5) and done() == start:
                pass  # Train's start-up would spoil the rate.
            with progress_bar("training", plan.tokens_before(-1), "words", done()) as bar:
                while not finished.wait(0.5):
                    bar.update(done() - bar.n)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
