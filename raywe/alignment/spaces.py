"""What every method works on: two tables of unit vectors, word pairs, and maps between them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raywe.vectors.neighbours import csls_matches, unit


class Pairs(NamedTuple):
    """A dictionary, as rows of the source and rows of the target."""

    source: np.ndarray
    target: np.ndarray

    def where(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(self.source[chosen], self.target[chosen])

    def join(self, other: "Pairs") -> "Pairs":
        return Pairs(np.r_[self.source, other.source], np.r_[self.target, other.target])


class Maps(NamedTuple):
    """Linear maps of both languages into one space. Each is (its own dim, shared dim)."""

    source: np.ndarray
    target: np.ndarray


class Matches(NamedTuple):
    """Each source row's best target row, and each target row's best source row."""

    forward: np.ndarray
    backward: np.ndarray

    def mutual(self) -> Pairs:
        """The pairs that choose each other."""
        rows = np.flatnonzero(self.backward[self.forward] == np.arange(len(self.forward)))
        return Pairs(rows, self.forward[rows])

    def union(self) -> Pairs:
        """Every word's choice, so that mutual pairs count twice."""
        own = np.arange(len(self.forward)), np.arange(len(self.backward))
        return Pairs(own[0], self.forward).join(Pairs(self.backward, own[1]))


@dataclass(frozen=True, eq=False)
class Spaces:
    """Unit vectors of two languages, most frequent first. No spelling: methods cannot use it."""

    source: np.ndarray
    target: np.ndarray
    device: str = "cpu"

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        return self.source, self.target

    @property
    def words(self) -> int:
        """The size of the smaller vocabulary."""
        return min(len(self.source), len(self.target))

    @property
    def dim(self) -> int:
        """The smaller of the two dimensions."""
        return min(self.source.shape[1], self.target.shape[1])

    def head(self, words: int) -> "Spaces":
        """The most frequent words, or all if there are fewer."""
        return Spaces(self.source[:words], self.target[:words], self.device)

    def principal(self, dim: int) -> "Spaces":
        """Each side in its own top principal directions, where rotations are easier to find."""
        return self.mapped(self.axes(dim))

    def axes(self, dim: int) -> Maps:
        kept = min(dim, self.dim)
        return Maps(*(np.linalg.eigh(side.T @ side)[1][:, ::-1][:, :kept] for side in self.sides))

    def mapped(self, maps: Maps) -> "Spaces":
        return Spaces(unit(self.source @ maps.source), unit(self.target @ maps.target), self.device)

    def paired(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        return self.source[pairs.source], self.target[pairs.target]

    def matches(self) -> Matches:
        """Best partners by CSLS. The two sides must share a space."""
        return Matches(*csls_matches(self.source, self.target, device=self.device))

    def criterion(self, matches: Matches | None = None) -> float:
        """Conneau et al.'s criterion: the mean cosine of source words with their translations."""
        translations = self.target[(matches or self.matches()).forward]
        return float(np.einsum("ij,ij->i", self.source, translations).mean())


def rank_features(words: int) -> np.ndarray:
    """Unit vectors, (words, 2), whose cosine falls as frequency ranks drift apart.

    A word and its translation tend to be about equally frequent, which narrows a blind search.
    """
    angles = np.log(np.arange(words, dtype=np.float32) + 50) / 2
    return np.column_stack([np.cos(angles), np.sin(angles)])
