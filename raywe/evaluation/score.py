"""`Score`: what every evaluation returns."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Score:
    """One task's result. `text` says in words what was counted."""

    task: str
    score: float
    """From 0 to 100; a correlation may be negative."""
    coverage: float
    """The percentage of the gold data that the model has words for."""
    text: str
    details: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.text

    def to_json(self) -> dict[str, Any]:
        return {"task": self.task, "score": self.score, "coverage": self.coverage, **self.details}


def percent(part: float, whole: float) -> float:
    return 100 * part / whole
