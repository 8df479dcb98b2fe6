"""Ranking translations in the shared space, from a table where there is one.

Every rule ranks targets by `cosine - penalty[target]`; they differ only in the penalty on hubs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raywe.alignment.confidence import confidence
from raywe.config.align import Retrieval
from raywe.storage.artifact import Artifact, ArtifactWriter
from raywe.vectors.neighbours import CSLS_NEIGHBOURS, Neighbours, radii, top_k, top_k_both_ways

TABLE_WIDTH = 10
TABLE_WORDS = 200_000
"""This many frequent words have their translations stored, and count as other words' neighbours."""
SOFTMAX_BETA = 30.0
SOFTMAX_WORDS = 50_000


class Ranking(NamedTuple):
    """Translations, best first. Each array is (words, top)."""

    rows: np.ndarray
    scores: np.ndarray
    confidence: np.ndarray


class Side(NamedTuple):
    """One language's vectors, and what is stored for each of them."""

    matrix: np.ndarray
    radii: np.ndarray
    penalty: np.ndarray
    table_scores: np.ndarray
    table_rows: np.ndarray

    def write(self, writer: ArtifactWriter, name: str) -> None:
        for part in self._fields[1:]:
            writer.array(f"{name}.{part}", getattr(self, part))

    @classmethod
    def read(cls, artifact: Artifact, name: str, matrix: np.ndarray) -> "Side":
        return cls(matrix, *(artifact.array(f"{name}.{part}") for part in cls._fields[1:]))


@dataclass(frozen=True, eq=False)
class Retriever:
    """One direction of an alignment."""

    source: Side
    target: Side
    retrieval: Retrieval

    def reverse(self) -> "Retriever":
        return Retriever(self.target, self.source, self.retrieval)

    def rank(self, vectors: np.ndarray, rows: np.ndarray, top: int, reliability: float) -> Ranking:
        """The best targets for `vectors`, which are the source's `rows`; -1 for an unseen word."""
        margins, found = self._search(vectors, rows, max(top, 2))  # Confidence needs a runner-up.
        own_radii = self.source.radii[rows]
        own_radii[rows < 0] = radii(vectors[rows < 0], self.target.matrix[:TABLE_WORDS])
        cosines = margins + self.target.penalty[found]
        csls = 2 * cosines - own_radii[:, None] - self.target.radii[found]
        scores = {"csls": csls, "nearest": cosines, "inverted-softmax": SOFTMAX_BETA * margins}
        ranks = np.where(rows < 0, len(self.source.matrix), rows)
        chances = confidence(cosines, csls, ranks, found, reliability)
        return Ranking(found[:, :top], scores[self.retrieval][:, :top], chances[:, :top])

    def _search(self, vectors: np.ndarray, rows: np.ndarray, top: int) -> Neighbours:
        source, target = self.source, self.target
        top = min(top, len(target.matrix))
        if top > source.table_rows.shape[1]:
            return top_k(vectors, target.matrix, top, target.penalty)
        unlisted = (rows < 0) | (rows >= len(source.table_rows))
        listed = np.where(unlisted, 0, rows)
        found = Neighbours(source.table_scores[listed, :top], source.table_rows[listed, :top])
        found.scores[unlisted], found.rows[unlisted] = top_k(
            vectors[unlisted], target.matrix, top, target.penalty
        )
        return found


def build_retriever(
    source: np.ndarray, target: np.ndarray, retrieval: Retrieval, device: str = "cpu"
) -> Retriever:
    """Compute both languages' radii, penalties and tables."""
    fits_table = max(len(source), len(target)) <= TABLE_WORDS
    ways = (source, target), (target, source)
    if fits_table:
        near = top_k_both_ways(source, target, CSLS_NEIGHBOURS, device=device)
        both_radii = [found.scores.mean(axis=1) for found in near]
    else:
        both_radii = [radii(own, other[:TABLE_WORDS], device=device) for own, other in ways]
    if retrieval == "inverted-softmax":
        penalties = [_soft_maximum(own, other[:SOFTMAX_WORDS]) for own, other in ways]
    else:
        penalties = [values * (retrieval == "csls") / 2 for values in both_radii]
    if fits_table:
        tables = top_k_both_ways(source, target, TABLE_WIDTH, *penalties, device=device)
    else:
        tables = (
            top_k(source[:TABLE_WORDS], target, TABLE_WIDTH, penalties[1], device=device),
            top_k(target[:TABLE_WORDS], source, TABLE_WIDTH, penalties[0], device=device),
        )
    first, second = (
        Side(matrix, both_radii[n], penalties[n], tables[n].scores, tables[n].rows.astype(np.int32))
        for n, matrix in enumerate((source, target))
    )
    return Retriever(first, second, retrieval)


def _soft_maximum(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The normaliser of the inverted softmax (Smith et al. 2017), on the scale of cosines."""
    sums = [
        np.exp(SOFTMAX_BETA * block @ others.T).sum(axis=1)
        for block in np.array_split(vectors, -(-len(vectors) // 256))
    ]
    return np.log(np.concatenate(sums)) / SOFTMAX_BETA
