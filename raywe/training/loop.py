"""The training loop: the same code for one process, and for many ranks on CPUs or GPUs."""

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from raywe.config.network import LoopSettings
from raywe.errors import RayweError
from raywe.training.checkpoint import Candidate, Checkpoints, Report, State
from raywe.training.dropout import set_dropout
from raywe.training.graphs import Replayer, send
from raywe.training.schedule import Schedule
from raywe.training.team import Team
from raywe.training.tuning import compute_type
from raywe.training.weights import Weights


class Batch(NamedTuple):
    tensors: tuple[Tensor, ...]
    """The loss's arguments, on the host."""
    examples: int
    tokens: int


@dataclass(frozen=True)
class Task:
    """What one rank trains. All ranks start from the same weights."""

    model: nn.Module
    """Already on its device. It uses `training.dropout.Dropout`."""
    loss: Callable[..., Tensor]
    """The summed loss of a batch's tensors. On a GPU it must not read from the device."""
    batches: Callable[[int], Iterable[Batch]]
    """This rank's part of an epoch: the same each time that it is asked for, and maybe empty."""
    examples: int
    """In one epoch, over all ranks."""
    valid: Sequence[Batch] = ()
    """The whole validation set; the ranks share it out."""
    seconds_spent: float = 0.0
    """What preparing has used of `max_minutes`."""


class Trainer:
    """`run` trains `task.model` in place.

    Before each update the ranks add up their counts and take rank 0's clock. So they agree on the
    divisor, the rate and the end, and a rank that has run out of batches joins in with zeros.
    """

    def __init__(
        self,
        task: Task,
        settings: LoopSettings,
        team: Team | None = None,
        checkpoints: Checkpoints | None = None,
    ) -> None:
        self._task, self._settings, self._checkpoints = task, settings, checkpoints
        self._team = team or Team()
        self._schedule = Schedule(settings, task.examples, task.seconds_spent)
        self._device = next(task.model.parameters()).device
        self._dtype = compute_type(settings.precision, self._device)
        self.weights = Weights(task.model, self._dtype, settings)
        on_one_gpu = self._device.type == "cuda" and len(self.weights.masters) == 1
        self._replay = Replayer(self._device) if on_one_gpu else None
        self.state = checkpoints.restore(self.weights) if checkpoints else State()
        self._loss_sum = torch.zeros((), dtype=torch.float64, device=self._device)
        self._tokens_summed = 0.0
        self._dropout: float | None = None
        self._started = time.perf_counter() - self.state.position.seconds

    def run(self, observe: Callable[[Report], None] = lambda report: None) -> dict[str, Any]:
        """Train to the end, and sum the run up. Rank 0 passes each validation to `observe`."""
        at, history = self.state.position, self.state.history
        saved_at, resumed_at = at.seconds, at.updates
        torch.manual_seed(self._seed())
        for batches in self._updates():
            if not self.step(batches):
                at.epoch, at.updates_in_epoch = at.epoch + 1, 0
                continue
            progress = self._schedule.progress(at)
            last, count = history[-1].progress if history else 0, self._settings.validations
            if int(progress * count) > int(last * count) or progress >= self._schedule.end(at):
                history.append(self._validate(progress))
                if self._team.rank == 0:
                    observe(history[-1])
                if at.stalled_at is None and self._has_stalled():
                    at.stalled_at = progress
                if progress >= self._schedule.end(at):
                    break
            if at.seconds - saved_at >= 60 * self._settings.checkpoint_minutes:
                saved_at = at.seconds
                self._save()
        averaged, valid_loss = self._settle()
        self.weights.release()
        return {
            "updates": at.updates,
            "epochs": at.examples / self._task.examples,
            "tokens": at.tokens,
            "train_seconds": at.seconds,
            "valid_loss": valid_loss,
            "averaged": averaged,
            "stopped_early": history[-1].progress < 1,
            "resumed_at": resumed_at,
            "device": self._device.type,
            "precision": "bf16" if self._dtype == torch.bfloat16 else "fp32",
            "history": [report._asdict() for report in history],
        }

    def step(self, batches: Sequence[Batch]) -> bool:
        """One update from this rank's `batches`. False if no rank had any."""
        at = self.state.position
        clock = time.perf_counter() - self._started if self._team.rank == 0 else 0
        examples, tokens, at.seconds = self._team.total(
            [sum(b.examples for b in batches), sum(b.tokens for b in batches), clock]
        )
        if not examples:
            return False
        self._prepare_dropout()
        for number, batch in enumerate(batches):
            work = functools.partial(self._add_gradient, number == 0)
            if self._replay:
                self._replay(number == 0, work, batch.tensors)
            else:
                work(*send(batch.tensors, self._device))
        if not batches:
            torch._foreach_zero_(self.weights.gradients)
        per_token = self._settings.loss_per == "token"
        self.weights.average_gradient(self._team, tokens if per_token else examples)
        self.weights.update(self._schedule.rate(at))
        at.updates, at.updates_in_epoch = at.updates + 1, at.updates_in_epoch + 1
        at.examples, at.tokens = at.examples + int(examples), at.tokens + int(tokens)
        self._tokens_summed += tokens
        return True

    def _updates(self) -> Iterator[list[Batch]]:
        """This rank's batches for each update; none once its part of the epoch is used up."""
        at, size = self.state.position, self._settings.accumulate
        while True:
            epoch = at.epoch
            batches = itertools.islice(self._task.batches(epoch), at.updates_in_epoch * size, None)
            while at.epoch == epoch:
                yield list(itertools.islice(batches, size))

    def _add_gradient(self, first: bool, *tensors: Tensor) -> None:
        loss = self._task.loss(*tensors)
        self.weights.add_gradient(loss, first)
        self._loss_sum += loss.detach().to(self._device)

    def _prepare_dropout(self) -> None:
        # Seeded by the update, so that a resumed run on a CPU repeats the unbroken one.
        torch.default_generator.manual_seed(self._seed())
        rate = self._schedule.dropout(self.state.position)
        if rate != self._dropout:
            self._dropout = rate
            set_dropout(self._task.model.train(), rate)
            if self._replay:
                self._replay.forget()

    def _seed(self) -> int:
        return hash((self._settings.seed, self._team.rank, self.state.position.updates)) % 2**32

    def _validate(self, progress: float) -> Report:
        at, best = self.state.position, self.state.best
        train_loss = self._team.total([self._loss_sum.item()])[0] / self._tokens_summed
        self._loss_sum.zero_()
        self._tokens_summed = 0
        valid_loss = self._valid_loss() if self._task.valid else None
        self._require_finite(train_loss + (valid_loss or 0))
        if valid_loss is not None:
            best.append(Candidate(valid_loss, self.weights.snapshot()))
            best.sort(key=lambda candidate: candidate.valid_loss)
            del best[self._settings.average :]
        epochs, rate = at.examples / self._task.examples, self._schedule.rate(at)
        return Report(
            progress, at.updates, epochs, at.tokens, at.seconds, rate, train_loss, valid_loss
        )

    @torch.no_grad()
    def _valid_loss(self) -> float:
        task, team = self._task, self._team
        task.model.eval()
        own = task.valid[team.rank :: team.size]
        total = sum(task.loss(*send(batch.tensors, self._device)) for batch in own)
        task.model.train()
        return team.total([float(total)])[0] / sum(batch.tokens for batch in task.valid)

    def _has_stalled(self) -> bool:
        patience = self._settings.patience
        losses = [r.valid_loss for r in self.state.history if r.valid_loss is not None]
        return 0 < patience < len(losses) and min(losses[-patience:]) >= min(losses[:-patience])

    def _save(self) -> None:
        self._require_finite(self._size_of_weights())
        if self._checkpoints and self._team.rank == 0:
            self._checkpoints.save(self.state, self.weights)

    def _settle(self) -> tuple[int, float | None]:
        """Load the best mean of the best weights. Returns how many went into it, and its loss."""
        self._require_finite(self._size_of_weights())
        if not self.state.best:
            return 1, None
        (lowest, mean), *others = self.state.best
        chosen, averaged = mean, 1
        for count, other in enumerate(others, 2):
            mean = [a.lerp(b, 1 / count) for a, b in zip(mean, other.weights, strict=True)]
            self.weights.load(mean)
            if (loss := self._valid_loss()) < lowest:
                lowest, chosen, averaged = loss, mean, count
        self.weights.load(chosen)
        return averaged, lowest

    def _size_of_weights(self) -> float:
        return sum(float(master.dot(master)) for master in self.weights.masters)

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise RayweError(
                f"training diverged before update {self.state.position.updates}; "
                f"try a lower --lr than {self._settings.lr:g}"
            )
