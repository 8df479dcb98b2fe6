"""`Alignment`: two languages' vectors in one space, and the dictionary that follows from them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from raywe.alignment.projection import ProjectedSubwords, Projection
from raywe.alignment.retrieval import Ranking, Retriever, Side, build_retriever
from raywe.config.align import Retrieval, Verdict
from raywe.errors import InputError
from raywe.storage.artifact import Artifact, ArtifactWriter, write_artifact
from raywe.vectors.vectors import Vectors


class Candidate(NamedTuple):
    """One translation of a word."""

    word: str
    score: float
    """By the alignment's retrieval rule, which is CSLS unless another was chosen."""
    confidence: float
    """The estimated chance, from 0 to 1, that a dictionary lists this translation."""


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """`source` and `target` are unit vectors in the shared space."""

    source: Vectors
    target: Vectors
    source_lang: str = "source"
    target_lang: str = "target"
    verdict: Verdict = "aligned"
    criterion: float = 0.0
    """Mean cosine of the 10,000 most frequent source words with their CSLS translations."""
    reliability: float = 1.0
    """The share of frequent words on which independent trials agree, or an estimate of it."""
    retrieval: Retrieval = "csls"
    summary: dict[str, Any] = field(default_factory=dict)
    """How it was found: the method, the trials and the evidence for the verdict."""
    stored: Retriever | None = None
    """Both directions' tables. Without them, they are computed on first use."""

    def __repr__(self) -> str:
        return f"<Alignment: {self.source_lang} to {self.target_lang}, {self.verdict}>"

    @cached_property
    def retriever(self) -> Retriever:
        return self.stored or build_retriever(
            self.source.matrix, self.target.matrix, self.retrieval
        )

    def rank(self, words: Sequence[str], top: int = 1) -> tuple[Ranking, np.ndarray]:
        """The best target rows for those `words` that have a vector, and a mask of those words."""
        if top < 1:
            raise InputError(f"top must be at least 1, not {top}")
        vectors, found = self.source.lookup(words)
        rows = [self.source.find(word) for word, known in zip(words, found, strict=True) if known]
        own_rows = np.array([-1 if row is None else row for row in rows], np.int64)
        return self.retriever.rank(vectors[found], own_rows, top, self.reliability), found

    def rank_rows(self, rows: np.ndarray, top: int = 1) -> Ranking:
        """The best target rows for rows of the source."""
        return self.retriever.rank(self.source.matrix[rows], rows, top, self.reliability)

    def candidates(self, words: Sequence[str], top: int = 1) -> list[list[Candidate]]:
        """Each word's `top` translations, best first; none for a word that has no vector."""
        ranking, found = self.rank(words, top)
        lists: list[list[Candidate]] = [[] for _ in words]
        columns = ranking.rows.tolist(), ranking.scores.tolist(), ranking.confidence.tolist()
        for position, rows, *figures in zip(np.flatnonzero(found), *columns, strict=True):
            lists[position] = list(map(Candidate, (self.target.words[r] for r in rows), *figures))
        return lists

    @overload
    def translate(self, text: str) -> str: ...
    @overload
    def translate(self, text: list[str]) -> list[str]: ...
    def translate(self, text: str | list[str]) -> str | list[str]:
        """A text, or each of a list, word by word. Unknown words stay as they are."""
        from raywe.alignment.word_by_word import translate_text, translate_texts

        if isinstance(text, str):
            return translate_text(self, text)
        return [best for (best,) in translate_texts(self, text)]

    def reverse(self) -> "Alignment":
        """The same alignment, from target to source."""
        return replace(
            self,
            source=self.target,
            target=self.source,
            source_lang=self.target_lang,
            target_lang=self.source_lang,
            stored=self.retriever.reverse(),
        )

    def with_retrieval(self, retrieval: Retrieval) -> "Alignment":
        """The same space under another retrieval rule."""
        if retrieval == self.retrieval:
            return self
        return replace(self, retrieval=retrieval, stored=None)

    def save(self, location: str | os.PathLike[str], recipe: dict[str, Any] | None = None) -> None:
        """Store this alignment as an artifact."""
        with write_artifact(location, "alignment", recipe) as writer:
            self.write(writer)

    def write(self, writer: ArtifactWriter) -> None:
        """Add this alignment to an artifact."""
        for name, vectors in ("source", self.source), ("target", self.target):
            vectors.write(writer, name)
            getattr(self.retriever, name).write(writer, name)
            if isinstance(vectors.subwords, ProjectedSubwords):
                writer.array(f"{name}.means", vectors.subwords.projection.means)
                writer.array(f"{name}.map", vectors.subwords.projection.matrix)
        writer.meta |= {name: getattr(self, name) for name in _META}

    @classmethod
    def read(cls, artifact: Artifact) -> "Alignment":
        """The alignment that `save` stored."""
        source, target = _read_side(artifact, "source"), _read_side(artifact, "target")
        stored = Retriever(
            Side.read(artifact, "source", source.matrix),
            Side.read(artifact, "target", target.matrix),
            artifact.meta["retrieval"],
        )
        return cls(source, target, stored=stored, **{name: artifact.meta[name] for name in _META})


_META = (
    "source_lang",
    "target_lang",
    "verdict",
    "criterion",
    "reliability",
    "retrieval",
    "summary",
)


def _read_side(artifact: Artifact, name: str) -> Vectors:
    vectors = Vectors.read(artifact, name)
    if f"{name}.map.npy" not in artifact.manifest.files:
        return vectors
    projection = Projection(artifact.array(f"{name}.means"), artifact.array(f"{name}.map"))
    return projection.attach(vectors)
