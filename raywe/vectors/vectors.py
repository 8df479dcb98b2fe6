"""`Vectors`: words and their matrix, usable without whatever trained them."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from raywe.config.similar import AnalogyRule
from raywe.errors import InputError
from raywe.storage import files
from raywe.storage.artifact import Artifact, ArtifactWriter, write_artifact
from raywe.text.subwords import NgramHasher
from raywe.text.tokenize import Tokenizer
from raywe.vectors import queries
from raywe.vectors.neighbours import unit
from raywe.vectors.subword_table import SubwordTable
from raywe.vectors.word_index import WordIndex

FILE_ENDINGS = (".vec", ".txt", ".bin", ".parquet")
"""word2vec text, GloVe, word2vec binary and Parquet."""

Terms = str | np.ndarray | Sequence[str | np.ndarray]
"""A word, a vector, or several of them."""


class UnknownWordError(InputError, KeyError):
    """A word that has no vector."""

    def __str__(self) -> str:
        return f"{self.args[0]!r} is not in the vocabulary"


@dataclass(frozen=True, eq=False, repr=False)
class Vectors:
    """Word vectors, most frequent word first."""

    words: list[str]
    matrix: np.ndarray
    """float32, (words, dim). Read-only when it is mapped from an artifact."""
    counts: np.ndarray | None = None
    """How often training saw each word; vector files do not say."""
    tokenizer: Tokenizer = field(default_factory=Tokenizer)
    subwords: SubwordTable | None = None
    summary: dict[str, Any] = field(default_factory=dict)
    """Figures from training, such as the loss of each epoch."""

    def __post_init__(self) -> None:
        if self.matrix.ndim != 2 or len(self.matrix) != len(self.words):
            raise InputError(f"{len(self.words)} words do not fit a matrix of {self.matrix.shape}")

    def __repr__(self) -> str:
        return f"<Vectors: {len(self):,} words x {self.dim}>"

    def __len__(self) -> int:
        return len(self.words)

    def __contains__(self, word: str) -> bool:
        return self.find(word) is not None

    def __getitem__(self, word: str) -> np.ndarray:
        """A word's vector, from its n-grams if the word is unseen and there are subwords."""
        vectors, found = self.lookup([word])
        if not found[0]:
            raise UnknownWordError(word)
        return vectors[0]

    @property
    def dim(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def index(self) -> WordIndex:
        return WordIndex(self.words)

    def find(self, word: str) -> int | None:
        """The row of `word` as typed or else as the tokenizer spells it; None if it has none."""
        row = self.index.get(word)
        return self.index.get(self.tokenizer.normalize(word)) if row is None else row

    def find_all(self, words: Sequence[str]) -> list[int | None]:
        """`find` for each of `words`."""
        self.index.expect(chain(words, map(self.tokenizer.normalize, words)))
        return list(map(self.find, words))

    def lookup(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Vectors for `words`, and a mask of those that have one. The rest get zeros."""
        rows = np.array([-1 if row is None else row for row in self.find_all(words)], np.int64)
        found = rows >= 0
        vectors = self.matrix[rows] * found[:, None]
        if self.subwords and not found.all():
            unseen = np.flatnonzero(~found)
            spelt = [self.tokenizer.normalize(words[i]) for i in unseen.tolist()]
            vectors[unseen] = self.subwords.compose(spelt)
            found[unseen] = vectors[unseen].any(axis=1)
        return vectors, found

    @cached_property
    def _lengths(self) -> np.ndarray:
        return queries.row_lengths(self.matrix)

    def similarity(self, first: str, second: str) -> float:
        """The cosine of two words."""
        return float(unit(self[first]) @ unit(self[second]))

    def most_similar(
        self,
        positive: Terms,
        top: int = 10,
        *,
        negative: Terms = (),
        rule: AnalogyRule = "3cosadd",
    ) -> list[queries.Neighbour]:
        """The words nearest to `positive` and away from `negative`, without those words."""
        attracting = _as_terms(positive)
        terms = attracting + _as_terms(negative)
        rows = [self[term] if isinstance(term, str) else np.asarray(term) for term in terms]
        if not rows or any(row.shape != (self.dim,) or not np.isfinite(row).all() for row in rows):
            raise InputError(f"a query needs words, or vectors of {self.dim} finite values")
        scores = queries.score_words(
            self.matrix, self._lengths, unit(np.array(rows)), len(attracting), rule
        )
        own_rows = {self.find(term) for term in terms if isinstance(term, str)}
        return queries.best_words(self.words, scores, top, own_rows)

    def analogy(
        self, a: str, b: str, c: str, top: int = 10, *, rule: AnalogyRule = "3cosadd"
    ) -> list[queries.Neighbour]:
        """`a` is to `b` as `c` is to these: man, king, woman gives queen."""
        return self.most_similar([b, c], top, negative=a, rule=rule)

    def head(self, limit: int | None) -> "Vectors":
        """The first `limit` words, which are the most frequent."""
        if limit is None or limit >= len(self):
            return self
        counts = None if self.counts is None else self.counts[:limit]
        return replace(self, words=self.words[:limit], matrix=self.matrix[:limit], counts=counts)

    def save(self, location: str | os.PathLike[str], recipe: dict[str, Any] | None = None) -> None:
        """Write a vector file if `location` has one of `FILE_ENDINGS`, and else an artifact."""
        if is_vector_file(location):
            from raywe.vectors.files import write_vectors

            write_vectors(self, os.fspath(location))
            return
        with write_artifact(location, "vectors", recipe) as writer:
            self.write(writer)

    def write(self, writer: ArtifactWriter, name: str = "vectors") -> None:
        """Add these vectors to an artifact, under `name`."""
        columns = {"word": pa.array(self.words, pa.string())}
        if self.counts is not None:
            columns["count"] = pa.array(self.counts)
        writer.table(f"{name}.vocab", pa.table(columns))
        writer.array(name, self.matrix)
        if self.subwords:
            writer.array(f"{name}.buckets", self.subwords.buckets)
            writer.array(f"{name}.subwords", self.subwords.matrix)
        writer.meta[name] = {
            "words": len(self),
            "dim": self.dim,
            "tokenizer": self.tokenizer.to_json(),
            "subwords": asdict(self.subwords.hasher) if self.subwords else None,
            "summary": self.summary,
        }

    @classmethod
    def read(cls, artifact: Artifact, name: str = "vectors") -> "Vectors":
        """The vectors that `write` added to an artifact."""
        meta, vocab = artifact.meta[name], artifact.table(f"{name}.vocab")
        subwords = meta["subwords"] and SubwordTable(
            NgramHasher(**meta["subwords"]),
            artifact.array(f"{name}.buckets"),
            artifact.array(f"{name}.subwords"),
        )
        return cls(
            words=vocab["word"].to_pylist(),
            matrix=artifact.array(name),
            counts=vocab["count"].to_numpy() if "count" in vocab.column_names else None,
            tokenizer=Tokenizer.from_json(meta["tokenizer"]),
            subwords=subwords,
            summary=meta["summary"],
        )


def is_vector_file(location: str | os.PathLike[str]) -> bool:
    """Whether `Vectors.save` writes a file under this name, and not an artifact."""
    return files.suffix(os.fspath(location)) in FILE_ENDINGS


def _as_terms(terms: Terms) -> list[str | np.ndarray]:
    is_one = isinstance(terms, str) or (isinstance(terms, np.ndarray) and terms.ndim == 1)
    return [terms] if is_one else list(terms)  # type: ignore[list-item]
