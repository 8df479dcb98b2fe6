"""What training any network involves: prepared data, hardware, resuming and the artifact."""

import functools
import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import torch
from torch import nn

from raywe.config.base import Job
from raywe.config.network import LoopSettings
from raywe.hardware import require_memory, resolve_device, usable_cores
from raywe.pipelines.placement import runs_on_ray
from raywe.pipelines.work_folder import CHECKPOINT, write_resumably
from raywe.storage import files
from raywe.storage.artifact import Artifact, ArtifactWriter, is_current, recipe_of, write_artifact
from raywe.training.checkpoint import Checkpoints
from raywe.training.curves import show_report
from raywe.training.worker import Plan, Worker

log = logging.getLogger(__name__)

CURVES = ".curves"
"""In `out`, for `tensorboard --logdir`."""

J = TypeVar("J", bound=Job)
M_co = TypeVar("M_co", covariant=True)


class Readable(Protocol[M_co]):
    def read(self, artifact: Artifact) -> M_co: ...


def train_network(
    job: Any,
    inputs: Iterable[str | None],
    kind: str,
    model: Readable[M_co],
    prepare: Callable[[ArtifactWriter], None],
    plan: Callable[[Artifact], Plan],
    reuse: bool = False,
    device: str | None = None,
) -> M_co:
    """Train a model and store it in `job.out`. An interrupted run of the same job is resumed.

    `job` is a `Job` with `LoopSettings`. `prepare` writes the encoded data, once. `plan` checks
    that data and says what a worker does with it. Given a `device`, work stays in this process.
    """
    recipe = recipe_of(job, filter(None, inputs))
    if reuse and is_current(job.out, recipe):
        log.info("%s is up to date", job.out)
        return model.read(Artifact(job.out))

    with write_resumably(job.out, kind, recipe) as (writer, work):
        if not is_current(f"{work}/data", recipe):
            with write_artifact(f"{work}/data", f"{kind}-data", recipe) as data_writer:
                prepare(data_writer)
        planned = plan(Artifact(f"{work}/data"))
        checkpoints, curves = Checkpoints(f"{work}/{CHECKPOINT}", recipe), f"{job.out}/{CURVES}"
        if not is_current(checkpoints.location, recipe):
            files.remove(curves)
        observe = functools.partial(show_report, folder=curves)
        trained: Any
        if device or not runs_on_ray(job.workers, job.address):
            place = torch.device(device or resolve_device(job.device))
            threads = job.threads or min(8, usable_cores())
            trained = planned(Worker(place, threads, observe=observe, checkpoints=checkpoints))
        else:
            from raywe.distributed.train_networks import train_on_ray

            saved = train_on_ray(planned, job, job.out, work, checkpoints, observe)
            trained = model.read(Artifact(saved))
        trained.write(writer)
    return trained


@contextmanager
def job_with_out(job_class: type[J], out: Any, **settings: Any) -> Iterator[J]:
    """The job of a Python verb. Without `out`, it works in a folder that lasts for this block."""
    with tempfile.TemporaryDirectory(prefix="raywe-") as folder:
        yield job_class.parse({"out": out or folder, **settings})


def require_room(job: LoopSettings, build: Callable[[], nn.Module]) -> None:
    """Refuse at once a network that could not be trained in this machine's memory."""
    with torch.device("meta"):
        count = sum(parameter.numel() for parameter in build().parameters())
    # The weights and the candidates for averaging; on a CPU, also the gradient and two moments.
    copies = 2 + job.average + 3 * (job.device == "cpu")
    require_memory(4 * copies * count, f"{count:,} weights", "lower --dim, --layers or --average")
