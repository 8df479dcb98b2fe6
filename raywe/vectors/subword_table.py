"""Vectors for words outside the vocabulary, from their character n-grams."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from raywe.text.subwords import NgramHasher


@dataclass(frozen=True, eq=False)
class SubwordTable:
    """Vectors of the n-gram buckets that were trained. The others count as zero."""

    hasher: NgramHasher
    buckets: np.ndarray
    """Sorted int64 bucket numbers."""
    matrix: np.ndarray
    """float32, a row for each of `buckets`."""

    def compose(self, words: Sequence[str]) -> np.ndarray:
        """The mean of each word's n-gram vectors; zeros for a word with no trained n-gram."""
        buckets, offsets = self.hasher(words)
        rows = np.minimum(np.searchsorted(self.buckets, buckets), len(self.buckets) - 1)
        parts = self.matrix[rows] * (self.buckets[rows] == buckets)[:, None]
        composed = np.zeros((len(words), self.matrix.shape[1]), np.float32)
        counts = np.diff(offsets)
        if counts.any():
            sums = np.add.reduceat(parts, offsets[:-1][counts > 0])
            composed[counts > 0] = sums / counts[counts > 0, None]
        return composed
