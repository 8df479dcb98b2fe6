"""Ranking translations in the shared space, from a table where there is one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raywe.config.align import Retrieval
from raywe.storage.artifact import Artifact, ArtifactWriter
from raywe.vectors.neighbours import radii, top_k

TABLE_WIDTH = 10


class Ranking(NamedTuple):
    """Translations, best first. Each array is (words, top)."""

    rows: np.ndarray
    scores: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True, eq=False)
class Retriever:
    """One direction of an alignment."""

    keys: np.ndarray
    key_radii: np.ndarray

    def rank(self, vectors: np.ndarray, rows: np.ndarray, top: int) -> Ranking:
        scores, found = top_k(vectors, self.keys, top, self.key_radii / 2)
        scores = 2 * scores - radii(vectors, self.keys)[:, None]
        return Ranking(found, scores, 1 / (1 + np.exp(-10 * scores)))

    def write(self, writer: ArtifactWriter, name: str) -> None:
        writer.array(f"{name}.penalty", self.key_radii)

    @classmethod
    def read_pair(
        cls, artifact: Artifact, source: np.ndarray, target: np.ndarray, retrieval: Retrieval
    ) -> tuple["Retriever", "Retriever"]:
        return (
            cls(target, artifact.array("source.penalty")),
            cls(source, artifact.array("target.penalty")),
        )


def build_retrievers(
    source: np.ndarray, target: np.ndarray, retrieval: Retrieval
) -> tuple[Retriever, Retriever]:
    return Retriever(target, radii(target, source)), Retriever(source, radii(source, target))
