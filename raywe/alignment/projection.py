"""The way from one language's own vectors into the shared space."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from raywe.vectors.neighbours import unit
from raywe.vectors.subword_table import SubwordTable
from raywe.vectors.vectors import Vectors

BLOCK_ROWS = 1 << 14


@dataclass(frozen=True, eq=False)
class Projection:
    """Rounds of scaling to unit length and centring, then a linear map, then unit length again."""

    means: np.ndarray
    """(rounds, dim): what each round subtracts."""
    matrix: np.ndarray
    """(dim, shared dim)."""

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        """`vectors` in the shared space. Rows of zeros, which mean "no vector", stay so."""
        mapped = np.empty((len(vectors), self.matrix.shape[1]), np.float32)
        for start in range(0, len(vectors), BLOCK_ROWS):
            block = vectors[start : start + BLOCK_ROWS]
            mapped[start : start + BLOCK_ROWS] = unit(normalize(block, self.means) @ self.matrix)
        return mapped

    def apply(self, vectors: Vectors) -> Vectors:
        """`vectors` in the shared space, with subwords that lead there too."""
        return self.attach(replace(vectors, matrix=self(vectors.matrix)))

    def attach(self, mapped: Vectors) -> Vectors:
        """Vectors that are mapped already, with their subwords made to follow."""
        if (table := mapped.subwords) is None:
            return mapped
        subwords = ProjectedSubwords(table.hasher, table.buckets, table.matrix, self)
        return MappedVectors(
            mapped.words, mapped.matrix, mapped.counts, mapped.tokenizer, subwords, mapped.summary
        )


class MappedVectors(Vectors):
    """One side of an alignment that has subwords."""

    def save(self, location: str | os.PathLike[str], recipe: dict[str, Any] | None = None) -> None:
        """Store the mapped words. The subwords would be wrong without their projection."""
        Vectors.save(replace(self, subwords=None), location, recipe)


@dataclass(frozen=True, eq=False)
class ProjectedSubwords(SubwordTable):
    """The table stays in its own space, since normalising is not linear; words are mapped."""

    projection: Projection

    def compose(self, words: Sequence[str]) -> np.ndarray:
        return self.projection(super().compose(words))


def fit_means(vectors: np.ndarray, rounds: int) -> np.ndarray:
    """The means of iterative normalisation (Zhang et al. 2019), as (rounds, dim)."""
    means = np.empty((rounds, vectors.shape[1]), np.float32)
    vectors = vectors[vectors.any(axis=1)]
    for mean in means:
        vectors = unit(vectors)
        mean[:] = vectors.mean(axis=0, dtype=np.float64)
        vectors -= mean
    return means


def normalize(vectors: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Unit vectors, centred on each of `means` in turn."""
    present = vectors.any(axis=1, keepdims=True)
    for mean in means:
        vectors = unit(vectors) - mean
    return unit(vectors) * present
