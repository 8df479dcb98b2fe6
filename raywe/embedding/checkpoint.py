"""The table and the position in the data, stored together so that no block is applied twice."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from raywe.storage import files
from raywe.storage.artifact import (
    Artifact,
    ArtifactWriter,
    checkpoint_to_resume,
    is_current,
    write_artifact,
)

log = logging.getLogger(__name__)

KIND = "embed-checkpoint"


@dataclass
class State:
    """Training as it stands between two rounds."""

    table: np.ndarray
    ledger: np.ndarray
    """For each finished round, the summed loss and the number of examples."""

    @classmethod
    def fresh(cls, table: np.ndarray) -> "State":
        return cls(table, np.empty((0, 2)))

    @classmethod
    def from_shards(cls, shards: list[np.ndarray], ledger: np.ndarray) -> "State":
        """Shard k of n holds rows k, k + n, and so on."""
        table = np.empty((sum(map(len, shards)), shards[0].shape[1]), np.float32)
        for k, shard in enumerate(shards):
            table[k :: len(shards)] = shard
        return cls(table, ledger)

    def write_shard(self, writer: ArtifactWriter, shard: int) -> None:
        writer.array(f"table-{shard}", self.table)
        if shard == 0:
            writer.array("ledger", self.ledger)


@dataclass(frozen=True)
class Checkpoints:
    location: str
    recipe: dict[str, Any]
    """A checkpoint is resumed only by a run with the same recipe."""
    seconds: float

    def save(self, block: int, write_shards: Callable[[ArtifactWriter], None]) -> None:
        with write_artifact(self.location, KIND, self.recipe) as writer:
            writer.meta["block"] = block
            write_shards(writer)

    def block(self) -> int | None:
        """The block size by which the checkpoint counts its rounds, if there is one to resume."""
        return (
            Artifact(self.location).meta["block"]
            if is_current(self.location, self.recipe)
            else None
        )

    def rounds(self) -> int:
        """How many the stored checkpoint has finished."""
        files.locate(self.location)[0].invalidate_cache()  # Another process has written it.
        if not is_current(self.location, self.recipe):
            return 0
        return len(Artifact(self.location).array("ledger"))

    def load(self) -> State | None:
        if not (artifact := checkpoint_to_resume(self.location, self.recipe)):
            return None
        count = sum(name.startswith("table-") for name in artifact.manifest.files)
        shards = [artifact.array(f"table-{k}") for k in range(count)]
        state = State.from_shards(shards, np.array(artifact.array("ledger")))
        log.info("resuming from the checkpoint after round %d", len(state.ledger))
        return state
