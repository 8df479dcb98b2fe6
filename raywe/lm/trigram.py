"""The interpolated trigram that Bengio et al. (2003) compare with and mix in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raywe.storage.artifact import Artifact, ArtifactWriter
from raywe.text.sentence_codes import END
from raywe.text.vocab import sum_counts

BUCKETS = 24
"""A context's weights depend on the binary logarithm of its count."""

_EM_STEPS = 30
_PRIOR_TOKENS = 10
"""A bucket's weights are drawn towards the overall ones, as if by so many more tokens."""


class Counts(NamedTuple):
    """The n-grams of one order. A key has the ids as digits, in base vocabulary size."""

    keys: np.ndarray
    """Sorted, so that the n-grams of one context lie together."""
    below: np.ndarray
    """The summed counts of the keys before each one, and of all."""

    @classmethod
    def of_table(cls, table: pa.Table) -> "Counts":
        keys, counts = table["key"].to_numpy(), table["count"].to_numpy()
        order = np.argsort(keys)
        return cls(keys[order], np.concatenate([[0], counts[order].cumsum()]).astype(np.uint32))

    def at(self, keys: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self.keys[:-1], keys)
        return (self.below[places + 1] - self.below[places]) * (self.keys[places] == keys)

    def between(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        first, last = np.searchsorted(self.keys, [start, stop])
        return self.below[last] - self.below[first]


def contexts_of(stream: np.ndarray) -> np.ndarray:
    """(tokens, 2): the two tokens before each of some closed lines, within its own line."""
    last = np.concatenate([[END], stream])[:-1]
    return np.stack([np.where(last == END, END, np.roll(last, 1)), last], axis=1).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Trigram:
    frequencies: np.ndarray
    """The unigram distribution."""
    bigrams: Counts
    trigrams: Counts
    weights: np.ndarray
    """(buckets, 4): of the uniform, unigram, bigram and trigram distributions."""

    @classmethod
    def count(cls, streams: Iterable[np.ndarray], frequencies: np.ndarray) -> "Trigram":
        """From runs of closed lines, with equal weights until `fitted`."""
        size = len(frequencies)

        def count(stream: np.ndarray) -> pa.Table:
            keys = contexts_of(stream) @ [size * size, size] + stream
            return pa.table(np.unique(keys, return_counts=True), names=["key", "count"])

        triples = sum_counts(map(count, streams))
        assert triples is not None
        ends = triples.set_column(0, "key", pa.array(triples["key"].to_numpy() % size**2))
        tables = map(Counts.of_table, (sum_counts([ends]), triples))
        return cls(frequencies, next(tables), next(tables), np.full((BUCKETS, 4), 0.25))

    def fitted(self, stream: np.ndarray) -> "Trigram":
        """With the weights that best predict held-out lines."""
        parts, buckets = self._parts(contexts_of(stream), stream[:, None])
        return replace(self, weights=fit_weights(np.concatenate(parts, axis=1), buckets))

    def probabilities(self, contexts: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chance of each of a row's `ids` after its context, and the context's bucket."""
        parts, buckets = self._parts(contexts, ids)
        weights = self.weights[buckets].T[..., None]
        return np.add.reduce([w * part for w, part in zip(weights, parts, strict=True)]), buckets

    def _parts(self, contexts: np.ndarray, ids: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        size, unigram = len(self.frequencies), self.frequencies[ids]
        parts = [(unigram > 0) / np.count_nonzero(self.frequencies), unigram]
        starts = contexts[:, 1:] * size, contexts @ [[size * size], [size]]
        for counts, start in zip((self.bigrams, self.trigrams), starts, strict=True):
            total = counts.between(start, start + size)
            # After an unseen context the order below stands in, so that each part sums to one.
            parts.append(np.where(total, counts.at(start + ids) / np.maximum(total, 1), parts[-1]))
        return parts, np.minimum(np.frexp(total[:, 0])[1], BUCKETS - 1)

    def write(self, writer: ArtifactWriter) -> None:
        writer.array("trigram.weights", self.weights)
        for name, counts in ("bigrams", self.bigrams), ("trigrams", self.trigrams):
            for part, values in counts._asdict().items():
                writer.array(f"{name}.{part}", values)

    @classmethod
    def read(cls, artifact: Artifact, frequencies: np.ndarray) -> "Trigram | None":
        if "trigram.weights.npy" not in artifact.manifest.files:
            return None
        bigrams, trigrams = (
            Counts(*(artifact.array(f"{name}.{part}") for part in Counts._fields))
            for name in ("bigrams", "trigrams")
        )
        return cls(frequencies, bigrams, trigrams, artifact.array("trigram.weights"))


def fit_weights(chances: np.ndarray, buckets: np.ndarray) -> np.ndarray:
    """(buckets, models): by EM, the mixture weights for `chances`, which is (tokens, models)."""
    weights = np.full((BUCKETS, chances.shape[1]), 1 / chances.shape[1])
    for _ in range(_EM_STEPS):
        shares = weights[buckets] * chances
        shares /= shares.sum(1, keepdims=True)
        sums = np.stack([np.bincount(buckets, share, BUCKETS) for share in shares.T], axis=1)
        overall = sums.sum(0) + 1.0
        sums = sums + _PRIOR_TOKENS * overall / overall.sum()
        weights = sums / sums.sum(1, keepdims=True)
    return weights
