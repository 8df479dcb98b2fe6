"""Everything that a run needs to go on where it stopped."""

import logging
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from safetensors.torch import load_file, save
from torch import Tensor

from raywe.storage import files
from raywe.storage.artifact import Artifact, checkpoint_to_resume, is_current, write_artifact
from raywe.training.schedule import Position
from raywe.training.weights import Weights

log = logging.getLogger(__name__)

KIND = "network-checkpoint"


class Report(NamedTuple):
    """One validation. Losses are per token."""

    progress: float
    updates: int
    epochs: float
    tokens: int
    seconds: float
    lr: float
    train_loss: float
    valid_loss: float | None


class Candidate(NamedTuple):
    """Weights that may go into the final average."""

    valid_loss: float
    weights: list[Tensor]


@dataclass
class State:
    position: Position = field(default_factory=Position)
    history: list[Report] = field(default_factory=list)
    best: list[Candidate] = field(default_factory=list)
    """Lowest loss first."""


@dataclass(frozen=True)
class Checkpoints:
    location: str
    recipe: dict[str, Any]
    """A checkpoint is resumed only by a run with the same recipe."""

    def save(self, state: State, weights: Weights) -> None:
        parts = {"weights": _numbered(weights.masters), "optimizer": weights.optimizer.state}
        parts |= {f"best-{n}": _numbered(one.weights) for n, one in enumerate(state.best)}
        with write_artifact(self.location, KIND, self.recipe) as writer:
            for name, tensors in parts.items():
                with writer.open(f"{name}.safetensors") as file:
                    file.write(save({key: tensor.cpu() for key, tensor in tensors.items()}))
            writer.meta = {
                "position": asdict(state.position),
                "history": [report._asdict() for report in state.history],
                "best": [one.valid_loss for one in state.best],
            }

    def updates(self) -> int:
        """How many the stored checkpoint has had."""
        files.locate(self.location)[0].invalidate_cache()  # Another process has written it.
        if not is_current(self.location, self.recipe):
            return 0
        return Artifact(self.location).meta["position"]["updates"]

    def restore(self, weights: Weights) -> State:
        """Load the checkpoint into `weights`. Without one, the state of a new run."""
        if not (artifact := checkpoint_to_resume(self.location, self.recipe)):
            return State()

        def read(name: str) -> dict[str, Tensor]:
            return load_file(artifact.local_path(f"{name}.safetensors"))

        weights.load(_in_order(read("weights")))
        weights.optimizer.load(read("optimizer"))
        state = State(
            Position(**artifact.meta["position"]),
            [Report(**report) for report in artifact.meta["history"]],
            [
                Candidate(loss, _in_order(read(f"best-{n}")))
                for n, loss in enumerate(artifact.meta["best"])
            ],
        )
        log.info("resuming from the checkpoint after update %d", state.position.updates)
        return state


def _numbered(tensors: list[Tensor]) -> dict[str, Tensor]:
    return {str(n): tensor for n, tensor in enumerate(tensors)}


def _in_order(tensors: dict[str, Tensor]) -> list[Tensor]:
    return [tensors[str(n)] for n in range(len(tensors))]
