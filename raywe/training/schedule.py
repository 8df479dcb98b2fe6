"""How far a run has come, and the learning rate and dropout that follow from that."""

import math
from dataclasses import dataclass

from raywe.config.network import LoopSettings

DEFAULT_EPOCHS = 40
DEFAULT_UPDATES = 1500
"""Without a limit, a run lasts until it has had both."""

_DROPOUT_STAGES = 6
"""Few, because a GPU records its work anew for each rate."""


@dataclass
class Position:
    """Where a run stands. Every rank holds the same."""

    updates: int = 0
    epoch: int = 0
    updates_in_epoch: int = 0
    examples: int = 0
    tokens: int = 0
    seconds: float = 0.0
    stalled_at: float | None = None
    """The progress at which validation ceased to improve."""


@dataclass(frozen=True)
class Schedule:
    settings: LoopSettings
    examples: int
    """In one pass over the data."""
    seconds_spent: float = 0.0
    """What the job has used of `max_minutes` outside the loop."""

    def progress(self, at: Position) -> float:
        """From 0 to 1, by whichever limit is nearer."""
        minutes, epochs = self.settings.max_minutes, self.settings.epochs
        passes = at.examples / self.examples
        if not (minutes or epochs):
            return min(1, passes / DEFAULT_EPOCHS, at.updates / DEFAULT_UPDATES)
        by_time = 0.0
        if minutes:
            # A hundredth is left for averaging and saving.
            by_time = at.seconds / max(0.99 * 60 * minutes - self.seconds_spent, 6 * minutes)
        return min(1, max(by_time, passes / epochs if epochs else 0))

    def end(self, at: Position) -> float:
        """The progress at which the run ends.

        A loss that has stalled at a high rate still drops when the rate does. So a linear schedule
        that stops early first takes a quarter as long again to fall to zero.
        """
        if at.stalled_at is None:
            return 1
        return min(1, at.stalled_at * (1.25 if self.settings.schedule == "linear" else 1))

    def rate(self, at: Position) -> float:
        progress, settings = self.progress(at), self.settings
        factor = min(1, max((at.updates + 1) / max(1, settings.warmup), 10 * progress))
        if settings.schedule == "linear":
            factor *= min(1, 2 * (1 - (at.stalled_at or progress)))
            if at.stalled_at:
                factor *= max(0, self.end(at) - progress) / (self.end(at) - at.stalled_at)
        elif settings.schedule == "halving":  # Over 7.5 epochs: each half epoch after the fifth.
            factor /= 2 ** max(0, math.floor(15 * progress) - 9)
        return settings.lr * factor

    def dropout(self, at: Position) -> float:
        rise = self.settings.dropout_epochs
        stage = math.ceil(_DROPOUT_STAGES * min(1, at.epoch / rise)) if rise else _DROPOUT_STAGES
        return self.settings.dropout * stage / _DROPOUT_STAGES
