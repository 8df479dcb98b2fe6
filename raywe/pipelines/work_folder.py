"""The folders in which a long run works, and keeps what it needs to resume."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from raywe.config.base import Job
from raywe.storage import files
from raywe.storage.artifact import ArtifactWriter, is_artifact, write_artifact

WORK = ".raywe-work"
CHECKPOINT = "checkpoint"

J = TypeVar("J", bound=Job)


@contextmanager
def job_with_out(job_class: type[J], out: Any, **settings: Any) -> Iterator[J]:
    """The job of a Python verb. Without `out`, it works in a folder that lasts for this block."""
    with tempfile.TemporaryDirectory(prefix="raywe-", ignore_cleanup_errors=True) as folder:
        yield job_class.parse({"out": folder if out is None else out, **settings})


@contextmanager
def write_resumably(
    out: str, kind: str, recipe: dict[str, Any]
) -> Iterator[tuple[ArtifactWriter, str]]:
    """`write_artifact`, with a work folder. After a failure it stays if it holds a checkpoint."""
    work = files.absolute(f"{out}/{WORK}")
    with write_artifact(out, kind, recipe) as writer:
        try:
            yield writer, work
        finally:
            if not is_artifact(f"{work}/{CHECKPOINT}"):
                _clear(work)
    _clear(f"{work}/{CHECKPOINT}")
    _clear(work)


def _clear(folder: str) -> None:
    """NFS cannot remove a file that the result still maps, and that is no reason to fail a run."""
    with suppress(OSError):
        files.remove(folder)
