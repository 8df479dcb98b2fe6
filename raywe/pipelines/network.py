"""What training any network involves: prepared data, hardware, resuming and the artifact."""

import functools
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeVar

import torch
from torch import nn

from raywe.config.network import LoopSettings, NetworkJob
from raywe.hardware import require_memory, resolve_device, usable_cores
from raywe.pipelines.placement import runs_elsewhere, runs_on_ray
from raywe.pipelines.work_folder import CHECKPOINT, write_resumably
from raywe.storage import files
from raywe.storage.artifact import Artifact, ArtifactWriter, is_current, recipe_of, write_artifact
from raywe.training.checkpoint import Checkpoints
from raywe.training.curves import show_report
from raywe.training.weights import count_weights
from raywe.training.worker import Trained, Worker

log = logging.getLogger(__name__)

CURVES = ".curves"
"""In `out`, for `tensorboard --logdir`."""

M = TypeVar("M", bound=Trained)


def train_network(
    job: NetworkJob,
    inputs: Iterable[str | None],
    kind: str,
    read: Callable[[Artifact, Literal["auto", "cpu"]], M],
    prepare: Callable[[ArtifactWriter], None],
    plan: Callable[[Artifact], Callable[[Worker], M]],
    reuse: bool = False,
    devices: Sequence[str] = (),
) -> M:
    """Train a model and store it in `job.out`. An interrupted run of the same job is resumed.

    `prepare` writes the encoded data, once. `plan` checks that data and says what a worker does
    with it. A network that is spread over `devices` is trained in this process.
    """
    recipe = recipe_of(job, filter(None, inputs))
    home: Literal["auto", "cpu"] = "cpu" if job.device == "cpu" else "auto"
    if reuse and is_current(job.out, recipe):
        log.info("%s is up to date", job.out)
        return read(Artifact(job.out), home)
    if not runs_elsewhere(job.address):
        resolve_device(job.device)  # Raises now, and not once the data is prepared.

    # Training seeds torch's own generator, from which the caller's program draws too.
    with write_resumably(job.out, kind, recipe) as (writer, work), torch.random.fork_rng([]):
        if not is_current(f"{work}/data", recipe):
            with write_artifact(f"{work}/data", f"{kind}-data", recipe) as data_writer:
                prepare(data_writer)
        planned = plan(Artifact(f"{work}/data"))
        # A checkpoint holds one tensor for each device, so it fits no other spread.
        layout = {"devices": list(devices)} if devices else {}
        checkpoints = Checkpoints(f"{work}/{CHECKPOINT}", recipe | layout)
        curves = f"{job.out}/{CURVES}"
        if not is_current(checkpoints.location, checkpoints.recipe):
            files.remove(curves)
        observe = functools.partial(show_report, folder=curves)
        if devices or not runs_on_ray(job.workers, job.address):
            place = torch.device(devices[0] if devices else resolve_device(job.device))
            threads = job.threads or min(8, usable_cores())
            trained = planned(Worker(place, threads, observe=observe, checkpoints=checkpoints))
        else:
            from raywe.distributed.train_networks import train_on_ray

            saved = train_on_ray(planned, job, work, checkpoints, observe)
            trained = read(Artifact(saved), home)
        trained.write(writer)
    return trained


def require_room(job: LoopSettings, build: Callable[[], nn.Module]) -> None:
    """Refuse at once a network whose training would need more memory than this machine has."""
    count = count_weights(build)
    copies = 2  # The result, and its bytes as it is stored.
    if not runs_elsewhere(job.address):
        # The candidates for averaging; on a CPU, also the gradient and two moments.
        copies = job.workers * (copies + job.average + 3 * (resolve_device(job.device) == "cpu"))
    require_memory(4 * copies * count, f"{count:,} weights", "lower --dim, --layers or --average")
