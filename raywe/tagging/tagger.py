"""`Tagger`: a trained network with its features and tags."""

import itertools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from raywe.config.tagger import TaggerShape
from raywe.errors import InputError
from raywe.storage.artifact import Artifact, ArtifactWriter, write_artifact
from raywe.tagging.features import Features
from raywe.tagging.network import Network
from raywe.tagging.words import split_words
from raywe.text.batching import BatchSize, Sequences
from raywe.training.weights import read_weights, write_weights
from raywe.vectors.neighbours import unit
from raywe.vectors.vectors import Vectors

KIND = "tagger"

_WORDS_AT_ONCE = 4096
_STEPS_AT_ONCE = 1 << 23
"""Viterbi scores every pair of tags for each sentence of a batch."""


class WordTable(NamedTuple):
    """The network's inputs for each of some distinct words."""

    features: np.ndarray
    vectors: np.ndarray

    def inputs(self, words: np.ndarray, real: np.ndarray) -> tuple[Tensor, ...]:
        """For a matrix of this table's rows."""
        return tuple(map(torch.from_numpy, (self.features[words], self.vectors[words], real)))


def pad(sequences: Sequences, rows: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """These `rows` as an int64 matrix that zeros fill up to `shape`, and the mask of the rest."""
    starts, lengths = np.zeros((2, shape[0], 1), np.int64)
    starts[: len(rows), 0] = sequences.offsets[rows]
    lengths[: len(rows), 0] = sequences.offsets[rows + 1] - sequences.offsets[rows]
    real = np.arange(shape[1]) < lengths
    places = (starts + np.arange(shape[1])) * real
    return sequences.ids[places].astype(np.int64) * real, real


@dataclass(frozen=True, eq=False)
class Coding:
    """How words and tags become numbers."""

    shape: TaggerShape
    features: Features
    tags: list[str]
    word_vectors: Vectors | None = None
    """They are not trained, so they also serve words that the training data lacks."""

    def network(self) -> Network:
        vector_dim = self.word_vectors.dim if self.word_vectors else 0
        return Network(self.shape, len(self.features), vector_dim, len(self.tags))

    def table(self, words: Sequence[str]) -> WordTable:
        vectors = np.zeros((len(words), 0), np.float32)
        if self.word_vectors:
            found, _ = self.word_vectors.lookup(words)
            vectors = unit(found).astype(np.float32) * found.shape[1] ** 0.5  # Values of about 1.
        return WordTable(self.features.encode(words), vectors)

    def write(self, writer: ArtifactWriter) -> None:
        writer.table("features", self.features.to_table())
        writer.meta["shape"] = self.shape.model_dump(include=set(TaggerShape.model_fields))
        writer.meta["tags"] = self.tags
        if self.word_vectors:
            self.word_vectors.write(writer)

    @classmethod
    def read(cls, artifact: Artifact) -> "Coding":
        shape = TaggerShape.parse(artifact.meta["shape"])
        features = Features.from_table(artifact.table("features"), shape.spelling)
        vectors = Vectors.read(artifact) if "vectors" in artifact.meta else None
        return cls(shape, features, artifact.meta["tags"], vectors)


def number_words(sentences: Iterable[Sequence[str]]) -> tuple[list[str], list[list[int]]]:
    """The distinct words, and each sentence as places among those."""
    places: dict[str, int] = {}
    numbered = [[places.setdefault(word, len(places)) for word in one] for one in sentences]
    return list(places), numbered


@dataclass(frozen=True, eq=False, repr=False)
class Tagger:
    """Tags sentences, on the CPU."""

    network: Network
    coding: Coding
    summary: dict[str, Any] = field(default_factory=dict)
    """Figures from training."""

    def __post_init__(self) -> None:
        self.network.cpu().eval()

    def __repr__(self) -> str:
        return f"<Tagger: {len(self.tags):,} tags>"

    @property
    def tags(self) -> list[str]:
        return self.coding.tags

    def knows(self, word: str) -> bool:
        """Whether the training data had this word, in any case and with any digits."""
        return self.coding.features.knows(word)

    def split(self, sentence: str) -> list[str]:
        """The words and marks of a sentence, divided as the training data divides them."""
        return split_words(sentence, self.knows)

    def tag(self, sentence: str | Sequence[str]) -> list[tuple[str, str]]:
        """Each word of a sentence with its tag. A list holds words that are already split."""
        words = self.split(sentence) if isinstance(sentence, str) else sentence
        return list(zip(words, *self.predict([words]), strict=True))

    @torch.inference_mode()
    def predict(self, sentences: Sequence[Sequence[str]]) -> list[list[str]]:
        """The tags of many sentences, each a list of words."""
        if any(isinstance(sentence, str) for sentence in sentences):
            raise InputError("each sentence must be a list of words; `split` makes one")
        found: list[list[str]] = [[] for _ in sentences]
        filled = [n for n, sentence in enumerate(sentences) if len(sentence)]
        words, numbered = number_words(sentences[n] for n in filled)
        table, sequences = self.coding.table(words), Sequences.from_lists(numbered)
        lengths = np.diff(sequences.offsets)
        size = BatchSize(min(_WORDS_AT_ONCE, _STEPS_AT_ONCE // len(self.tags) ** 2))
        for rows in size.group([lengths]):
            padded, real = pad(sequences, rows, (len(rows), lengths[rows[0]]))
            best = self.network.best(*table.inputs(padded, real))
            for row, tags in zip(rows, best.tolist(), strict=True):
                found[filled[row]] = [self.tags[n] for n in itertools.islice(tags, lengths[row])]
        return found

    def save(self, location: str | os.PathLike[str]) -> None:
        with write_artifact(location, KIND) as writer:
            self.write(writer)

    def write(self, writer: ArtifactWriter) -> None:
        self.coding.write(writer)
        write_weights(writer, "weights", self.network)
        writer.meta["summary"] = self.summary

    @classmethod
    def read(cls, artifact: Artifact) -> "Tagger":
        coding = Coding.read(artifact)
        read_weights(artifact, "weights", network := coding.network())
        return cls(network, coding, artifact.meta["summary"])
