"""A word2vec or fastText model without its values: the rows of its table, and their use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from raywe.config.embed import EmbedSettings
from raywe.kernels.wiring import Wiring
from raywe.text.subwords import NgramHasher
from raywe.text.vocab import Vocab

NOISE_POWER = 0.75
LEAST_THINNED = 20
"""A floor on the subsampling threshold, as a count: a tiny corpus would be thinned to nothing."""
FULL_PACE_SHARE, FULL_PACE_STEPS = 1.5e-4, 300_000
"""An output row is slowed if it takes more than this share of a run's steps, and this many."""
INPUT_ALLOWANCE = 3
"""An input row may take this many times more. Less helps similarity, and more a dictionary."""
PROBES = 512
_WORDS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class Model:
    """One table holds all parameters, so that stores and kernels need not tell models apart."""

    dim: int
    wiring: Wiring
    buckets: np.ndarray
    """The hash bucket of each n-gram row, in rising order."""
    noise_cdf: np.ndarray
    traffic: np.ndarray
    """For each row, the dot products that it is expected to enter for each word of text."""
    initial_loss: float
    """The loss of an example when every prediction is a coin toss."""

    @property
    def words(self) -> int:
        return len(self.wiring.keep)

    @property
    def rows(self) -> int:
        return len(self.traffic)

    @cached_property
    def exposure(self) -> np.ndarray:
        """`traffic`, with each dot product counted at the row's pace."""
        return self.traffic * self.wiring.paces

    @cached_property
    def busiest_first(self) -> np.ndarray:
        return np.argsort(-self.traffic, kind="stable").astype(np.int32)

    @cached_property
    def probes(self) -> np.ndarray:
        """(2, PROBES): input rows and output rows, each as often as training meets them."""
        outputs, quantiles = self.wiring.outputs, (np.arange(PROBES) + 0.5) / PROBES
        sides = [np.cumsum(side, dtype=float) for side in np.split(self.traffic, [outputs])]
        inputs, targets = (np.searchsorted(side, quantiles * side[-1]) for side in sides)
        return np.stack([inputs, outputs + targets])

    def draw_noise(self, words: int, rng: np.random.Generator) -> np.ndarray:
        """A pool of noise words for a block: each word's expected share is its unigram^0.75.

        Drawing from a pool bounds the rows that a block touches, whatever the vocabulary's size.
        """
        size = max(4096, words // 4)
        ends = (self.noise_cdf * size + rng.random()).astype(np.int64)
        return np.repeat(np.arange(self.words, dtype=np.int32), np.diff(ends, prepend=0))

    def rows_for(self, ids: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """The rows that training on these words may touch, and the probes; the busiest first."""
        wiring, seen, touched = self.wiring, np.zeros(self.words, bool), np.zeros(self.rows, bool)
        seen[ids] = True
        touched[: self.words] = seen
        if len(wiring.parts):
            touched[wiring.parts[np.repeat(seen, np.diff(wiring.part_offsets))]] = True
        outputs = touched[wiring.outputs :]
        if len(wiring.paths):
            outputs[wiring.paths[np.repeat(seen, np.diff(wiring.path_offsets))]] = True
        else:
            outputs |= seen
            outputs[noise] = True
        touched[self.probes] = True
        return self.busiest_first[touched[self.busiest_first]]

    def initial_table(self, seed: int) -> np.ndarray:
        table = np.zeros((self.rows, self.dim), np.float32)
        inputs = table[: self.wiring.outputs]
        np.random.default_rng(seed).random(out=inputs, dtype=np.float32)
        inputs -= 0.5
        inputs /= self.dim
        return table


def build_model(vocab: Vocab, settings: EmbedSettings) -> Model:
    words, share = len(vocab), vocab.counts / vocab.counts.sum()
    threshold = max(settings.sample * vocab.counts.sum(), LEAST_THINNED)
    ratio = threshold / vocab.counts if settings.sample else np.ones(words)
    keep = np.minimum(np.sqrt(ratio) + ratio, 1)  # As word2vec's code has it, not its paper.
    kept, noise = share * keep, share**NOISE_POWER / (share**NOISE_POWER).sum()
    wiring = Wiring(
        keep=(keep * (2**32 - 1)).astype(np.uint32),
        outputs=words,
        window=settings.window,
        negative=settings.negative,
        cbow=settings.model == "cbow",
        most_rows=1 + settings.negative,
        paces=np.empty(0, np.float32),
    )

    if settings.loss == "hs":
        from raywe.embedding.huffman import huffman_paths

        paths, signs, offsets = huffman_paths(vocab.counts)
        depths = np.diff(offsets)
        wiring = wiring._replace(
            paths=paths, path_signs=signs, path_offsets=offsets, most_rows=int(depths.max())
        )
        as_target = np.bincount(paths, np.repeat(kept, depths))
    else:
        as_target = kept + settings.negative * noise * kept.sum()
    targets = as_target.sum() / kept.sum()
    neighbours = settings.window + 1  # The mean of a window whose reach is drawn uniformly.
    as_input, buckets = kept * neighbours * targets, np.empty(0, np.int64)

    if settings.subwords:
        buckets, parts, offsets = _list_parts(vocab, ngram_hasher(settings))
        sizes = np.diff(offsets)
        wiring = wiring._replace(
            parts=parts,
            part_offsets=offsets,
            outputs=words + len(buckets),
            most_rows=max(wiring.most_rows, int(sizes.max())),
        )
        as_input = np.bincount(parts, np.repeat(as_input, sizes))
    traffic = np.concatenate([as_input, as_target * (1 if wiring.cbow else neighbours)])
    return Model(
        settings.dim,
        wiring._replace(paces=_paces(wiring, traffic * vocab.counts.sum() * settings.epochs)),
        buckets,
        np.cumsum(noise),
        traffic.astype(np.float32),
        targets * np.log(2),
    )


def _paces(wiring: Wiring, steps: np.ndarray) -> np.ndarray:
    """A busy row's rate falls with the root of its steps, as in AdaGrad.

    At the full rate such a row never settles, and its jitter passes into rare words' vectors.
    """
    inputs, outputs = np.split(steps, [wiring.outputs])
    limit = max(FULL_PACE_SHARE * outputs.sum(), FULL_PACE_STEPS)
    averaged = wiring.cbow or len(wiring.parts)
    load = np.concatenate([inputs * (0 if averaged else 1 / INPUT_ALLOWANCE), outputs]) / limit
    return (np.maximum(load, 1) ** -0.5).astype(np.float32)


def ngram_hasher(settings: EmbedSettings) -> NgramHasher:
    return NgramHasher(settings.min_n, settings.max_n, settings.buckets)


def _list_parts(vocab: Vocab, hasher: NgramHasher) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The buckets in use; each word's own row and then its n-grams' rows; and their offsets."""
    words = len(vocab)
    hashed = [
        hasher(vocab.words[start : start + _WORDS_AT_ONCE].to_pylist())
        for start in range(0, words, _WORDS_AT_ONCE)
    ]
    buckets, rows = np.unique(np.concatenate([found for found, _ in hashed]), return_inverse=True)
    starts = np.cumsum(np.concatenate([[0], *(np.diff(offsets) for _, offsets in hashed)]))
    parts = np.insert(words + rows, starts[:-1], np.arange(words)).astype(np.int32)
    return buckets, parts, starts + np.arange(words + 1)
