"""Data-parallel training of any network on Ray Train, fed by Ray Data."""

import functools
import logging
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

from raywe.config.network import LoopSettings
from raywe.distributed.fitting import fit, last_line
from raywe.distributed.local_torch import LocalTorchConfig
from raywe.distributed.resources import Share, require_shared, share_out
from raywe.distributed.runtime import is_private, ray_cluster
from raywe.errors import RayweError
from raywe.storage.artifact import write_artifact
from raywe.training.checkpoint import Checkpoints, Report
from raywe.training.team import Team
from raywe.training.worker import Plan, Worker

log = logging.getLogger(__name__)

RESTARTS = 3

Read = Callable[[list[int]], pa.Table]


def train_on_ray(
    plan: Plan,
    settings: LoopSettings,
    out: str,
    scratch: str,
    checkpoints: Checkpoints,
    observe: Callable[[Report], None],
) -> str:
    """Run `plan` on each worker, again after a loss, and return where the result was saved."""
    result = f"{scratch}/trained"
    with ray_cluster(settings.address):
        share = share_out(settings.workers, settings.device, settings.threads)
        require_shared(out)
        work = functools.partial(_work, share.threads, checkpoints, result)
        _fit(work, plan, settings.workers, share, scratch, observe)
    return result


def _fit(
    work: Callable[[Plan, Queue], None],
    plan: Plan,
    workers: int,
    share: Share,
    scratch: str,
    observe: Callable[[Report], None],
) -> None:
    shared_plan = ray.put(plan)
    # NCCL refuses two ranks on one card.
    backend = "nccl" if share.resources.get("GPU", 0) >= 1 else "gloo"
    with _relayed(observe) as news, tempfile.TemporaryDirectory(prefix="raywe-") as folder:
        local = LocalTorchConfig(backend=backend, folder=folder)
        try:
            fit(
                ray.train.torch.TorchTrainer,
                lambda: work(ray.get(shared_plan), news),
                workers,
                share.resources,
                scratch,
                RESTARTS,
                torch_config=local
                if is_private()
                else ray.train.torch.TorchConfig(backend=backend),
            )
        except ray.train.TrainingFailedError as error:
            raise RayweError(
                f"training failed {RESTARTS + 1} times; the last time: {last_line(error)}"
            ) from error


def _work(threads: int, checkpoints: Checkpoints, result: str, plan: Plan, news: Queue) -> None:
    team = Team(distributed=True)
    if team.rank == 0:
        news.put("started")
    device = ray.train.torch.get_device()
    try:
        trained = plan(Worker(device, threads, team, news.put, checkpoints, _read_pools))
    except RayweError as error:  # Every rank meets it, and a restart would meet it again.
        news.put(error)
        return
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
    """A queue for the workers' news. Their reports are observed here, and their errors raised."""
    news = Queue(actor_options={"num_cpus": 0})
    errors: list[RayweError] = []

    def follow() -> None:
        starts = 0
        with suppress(ray.exceptions.RayError):
            while (item := news.get()) is not None:
                if isinstance(item, RayweError):
                    errors.append(item)
                elif isinstance(item, Report):
                    observe(item)
                elif (starts := starts + 1) > 1:
                    log.warning("a worker was lost; all have started again from the checkpoint")

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield news
    finally:
        with suppress(ray.exceptions.RayError):
            news.put(None)
            thread.join()
            news.shutdown(force=True)
    if errors:
        raise errors[0]
