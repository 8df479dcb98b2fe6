"""The folder in which a long run keeps what it needs to resume."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from raywe.storage import files
from raywe.storage.artifact import ArtifactWriter, is_artifact, write_artifact

WORK = ".raywe-work"
CHECKPOINT = "checkpoint"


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
                files.remove(work)
    files.remove(work)
