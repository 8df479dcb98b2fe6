"""What trains a block: the CPU's threads or a GPU, behind one interface."""

from typing import Protocol

import numpy as np

from raywe.embedding.schedule import Block


class Engine(Protocol):
    """Holds some or all of a model's rows, and trains them."""

    def load(self, rows: np.ndarray, values: np.ndarray) -> None:
        """Take a copy of the (len(rows), dim) `values` of `rows`, which come busiest first."""

    def values(self) -> np.ndarray:
        """The loaded rows as they are now, in the same order. Valid until the next call."""

    def train(self, block: Block) -> tuple[float, int]:
        """Train on a block that touches only loaded rows: the summed loss, and its examples."""
