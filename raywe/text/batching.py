"""Token sequences of like length, gathered into padded batches."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raywe.text.sentence_codes import END, PAD


class Sequences(NamedTuple):
    """Many sequences in one array."""

    ids: np.ndarray
    offsets: np.ndarray

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> "Sequences":
        ids = np.fromiter(itertools.chain.from_iterable(lists), np.int32)
        return cls(ids, np.cumsum([0, *map(len, lists)]))

    @classmethod
    def from_arrow(cls, column: pa.ChunkedArray) -> "Sequences":
        lists = column.combine_chunks()
        return cls(lists.values.to_numpy(), lists.offsets.to_numpy())

    @property
    def lengths(self) -> np.ndarray:
        """Each sequence's length with its end token."""
        return np.diff(self.offsets) + 1

    def padded(self, rows: np.ndarray, width: int | None = None) -> np.ndarray:
        """The int64 (rows, width) matrix of these sequences, each closed by its end token."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        columns = np.arange(width or lengths.max() + 1)
        matrix = np.where(columns == lengths[:, None], END, PAD).astype(np.int64)
        filled = columns < lengths[:, None]
        matrix[filled] = self.ids[(starts[:, None] + columns)[filled]]
        return matrix


@dataclass(frozen=True)
class BatchSize:
    """A budget of tokens, padding included, or else a number of sequences."""

    tokens: int
    sequences: int | None = None
    few_shapes: bool = False
    """Round widths up and fill every batch, so that a GPU can replay what it has recorded."""

    def shape(self, length: int) -> tuple[int, int]:
        """The rows and the width of a batch whose longest sequence has `length` tokens."""
        if self.few_shapes:
            step = max(4, 1 << max(0, (length - 1).bit_length() - 3))  # Four widths an octave.
            length += -length % step
        return self.sequences or max(1, self.tokens // length), length

    def group(
        self, lengths: Sequence[np.ndarray], rng: np.random.Generator | None = None
    ) -> list[np.ndarray]:
        """The rows of each batch, from the lengths of each side. `rng` shuffles ties and order."""
        longest = np.max(lengths, axis=0)
        ties = rng.permutation(len(longest)) if rng else np.arange(len(longest))
        order = np.lexsort((ties, *lengths, longest))[::-1]
        groups, start = [], 0
        while start < len(order):
            rows, _ = self.shape(int(longest[order[start]]))
            groups.append(order[start : start + rows])
            start += rows
        return [groups[i] for i in rng.permutation(len(groups))] if rng else groups
