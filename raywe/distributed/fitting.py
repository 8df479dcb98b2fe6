"""Runs of Ray Train, as every trainer here wants them."""

import logging
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from raywe.errors import RayweError

log = logging.getLogger(__name__)

ATTEMPTS = 4

T = TypeVar("T")


def fit(
    trainer_class: Any,
    work: Callable[[], None],
    workers: int,
    resources: dict[str, float],
    scratch: str,
    **options: Any,
) -> None:
    """Run `work` once on each of `workers`. Raises `ray.train.TrainingFailedError` on a loss."""
    import ray.train  # Here, so that the endpoint can have `last_line` without Ray Train.

    trainer = trainer_class(
        work,
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu="GPU" in resources, resources_per_worker=resources
        ),
        run_config=ray.train.RunConfig(
            name=f"train-{uuid.uuid4().hex}",  # We resume by recipe. Train would resume by name.
            storage_path=scratch,
            # Train would restart preempted workers itself, beside servers that have moved on.
            failure_config=ray.train.FailureConfig(max_failures=0, max_preemption_failures=0),
        ),
        **options,
    )
    # Train's handler would turn Ctrl-C into a normal exit, even long after this run has ended.
    controllers: list[Any] = []
    trainer._register_sigint_handler = controllers.append
    try:
        trainer.fit()
    except KeyboardInterrupt:  # In a program that lives on, the workers would too.
        for controller in controllers:
            controller.abort.remote()
        raise


def persevere(attempt: Callable[[], T], progress: Callable[[], int], lost: str) -> T:
    """Repeat `attempt` after each loss, until `ATTEMPTS` have failed with the same `progress`.

    A worker's `RayweError` is raised at once: another attempt would only meet it again.
    """
    import ray.train

    failures, furthest = 0, 0
    while True:
        try:
            return attempt()
        except (ray.train.TrainingFailedError, ray.exceptions.RayError) as error:
            for cause in getattr(error, "worker_failures", {}).values():
                if isinstance(cause, RayweError):
                    raise cause from None
            if (reached := progress()) > furthest:
                failures, furthest = 0, reached
            if (failures := failures + 1) == ATTEMPTS:
                raise RayweError(
                    f"training failed {ATTEMPTS} times; the last time: {last_line(error)}"
                ) from error
            log.warning("%s was lost; starting again (%s)", lost, last_line(error))


def last_line(error: object) -> str:
    """The cause at the end of the traceback that Ray's errors carry."""
    return str(error).strip().rpartition("\n")[2]
