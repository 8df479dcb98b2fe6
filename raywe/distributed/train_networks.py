"""Data-parallel training of any network on Ray Train, fed by Ray Data."""

import functools
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import pyarrow as pa
import ray
import ray.data
import ray.train
import ray.train.torch
from ray.util.queue import Queue

from raywe.config.network import NetworkJob
from raywe.distributed.fitting import fit, persevere
from raywe.distributed.local_torch import LocalTorchConfig
from raywe.distributed.resources import Share, require_shared, share_out
from raywe.distributed.runtime import is_private, ray_cluster
from raywe.storage.artifact import write_artifact
from raywe.training.checkpoint import Checkpoints, Report
from raywe.training.team import Team
from raywe.training.worker import Plan, Worker

Read = Callable[[list[int]], pa.Table]


def train_on_ray(
    plan: Plan,
    job: NetworkJob,
    scratch: str,
    checkpoints: Checkpoints,
    observe: Callable[[Report], None],
) -> str:
    """Run `plan` on each worker, again after a loss, and return where the result was saved."""
    result = f"{scratch}/trained"
    with ray_cluster(job.address):
        share = share_out(job.workers, job.device, job.threads)
        require_shared(job.out)
        work = functools.partial(_work, share.threads, checkpoints, result, ray.put(plan))
        attempt = functools.partial(_attempt, work, job.workers, share, scratch, observe)
        persevere(attempt, checkpoints.updates, "a worker")
    return result


def _attempt(
    work: Callable[[Queue], None],
    workers: int,
    share: Share,
    scratch: str,
    observe: Callable[[Report], None],
) -> None:
    # NCCL refuses two ranks on one card.
    backend = "nccl" if share.resources.get("GPU", 0) >= 1 else "gloo"
    # The queue is new each time, because a lost node may have held the last one.
    with _relayed(observe) as news, tempfile.TemporaryDirectory(prefix="raywe-") as folder:
        config = (
            LocalTorchConfig(backend=backend, folder=folder)
            if is_private()
            else ray.train.torch.TorchConfig(backend=backend)
        )
        trainer = ray.train.torch.TorchTrainer
        fit(trainer, lambda: work(news), workers, share.resources, scratch, torch_config=config)


def _work(
    threads: int, checkpoints: Checkpoints, result: str, plan: ray.ObjectRef, news: Queue
) -> None:
    team, device = Team(distributed=True), ray.train.torch.get_device()
    trained = ray.get(plan)(Worker(device, threads, team, news.put, checkpoints, _read_pools))
    if team.rank == 0:
        with write_artifact(result, "trained") as writer:
            trained.write(writer)


def _read_pools(read: Read, pools: list[list[int]]) -> Iterator[pa.Table]:
    """`map`, on Ray Data. Each rank has its own stream, so that none can hold up another's."""
    context = ray.data.DataContext.get_current().copy()
    context.execution_options.preserve_order = True  # A resumed run skips what it has seen.
    context.target_min_block_size = 0
    context.target_max_block_size = None
    with ray.data.DataContext.current(context):
        # Unlike `from_arrow`, this runs no task that would wait for a free core.
        tasks = ray.data.from_blocks([pa.table({"groups": groups}) for groups in pools])
    tables = tasks.map_batches(
        lambda task: read(task["groups"].to_pylist()),
        batch_format="pyarrow",
        batch_size=None,
        num_cpus=0,  # The workers may hold every core.
        compute=ray.data.TaskPoolStrategy(size=1),
    )
    for bundle in tables.iter_internal_ref_bundles():
        yield from ray.get(bundle.block_refs)


@contextmanager
def _relayed(observe: Callable[[Report], None]) -> Iterator[Queue]:
    """A queue for the workers' reports, which are observed here."""
    news = Queue(actor_options={"num_cpus": 0})

    def follow() -> None:
        with suppress(ray.exceptions.RayError):
            while (report := news.get()) is not None:
                observe(report)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield news
    finally:
        with suppress(ray.exceptions.RayError):
            news.put(None)
            thread.join()
            news.shutdown(force=True)
