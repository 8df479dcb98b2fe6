"""One run of Ray Train, as every trainer here wants it."""

import uuid
from collections.abc import Callable
from typing import Any


def fit(
    trainer_class: Any,
    work: Callable[[], None],
    workers: int,
    resources: dict[str, float],
    scratch: str,
    restarts: int = 0,
    **options: Any,
) -> None:
    """Run `work` on each of `workers`. Raises `ray.train.TrainingFailedError` if it is lost."""
    import ray.train  # Here, so that the endpoint can have `last_line` without Ray Train.

    trainer = trainer_class(
        work,
        scaling_config=ray.train.ScalingConfig(
            num_workers=workers, use_gpu="GPU" in resources, resources_per_worker=resources
        ),
        run_config=ray.train.RunConfig(
            name=f"train-{uuid.uuid4().hex}",  # We resume by recipe. Train would resume by name.
            storage_path=scratch,
            failure_config=ray.train.FailureConfig(max_failures=restarts),
        ),
        **options,
    )
    # Train's handler would turn Ctrl-C into a normal exit, even long after this run has ended.
    trainer._register_sigint_handler = lambda controller: None
    trainer.fit()


def last_line(error: object) -> str:
    """The cause at the end of the traceback that Ray's errors carry."""
    return str(error).strip().rpartition("\n")[2]
