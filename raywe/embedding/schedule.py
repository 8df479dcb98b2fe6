"""Which words each worker trains on in each round, and at what rate."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from raywe.embedding.model import Model
from raywe.text.corpus import Corpus, Sentences

FINAL_RATE_SHARE = 1e-3
FIRST_BLOCK = 250
GROWTH = 0.25


class Block(NamedTuple):
    """One worker's share of one round."""

    round: int
    sentences: Sentences
    noise: np.ndarray
    rates: tuple[float, float]
    """At the block's first and last word."""
    seed: np.random.SeedSequence
    overlapped: bool
    """Whether its rows are fetched while the block before trains, and so miss that one's round."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """Each worker owns an equal stretch of the corpus, and all move through theirs in step.

    So a round's number is all that a checkpoint needs to know of the position in the data.
    """

    workers: int
    block: int
    lr: float
    seed: int
    marks: np.ndarray
    """The epochs done, as a fraction, before each round and after the last."""
    overlap_from: float = np.inf
    """The mark from which blocks are `overlapped`."""

    @classmethod
    def plan(
        cls, words: int, epochs: int, workers: int, block: int, lr: float, seed: int
    ) -> "Schedule":
        """Blocks grow to `block` words: early on, vectors change too fast for long ones."""
        stretch, marks = words / workers, [0.0]
        for epoch in range(1, epochs + 1):
            while (left := epoch - marks[-1]) > 0:
                size = min(block, max(FIRST_BLOCK, GROWTH * marks[-1] * stretch))
                blocks = np.ceil(left * stretch / size - 1e-6)
                marks.append(marks[-1] + left / blocks if blocks > 1 else float(epoch))
        return cls(workers, block, lr, seed, np.array(marks))

    @property
    def rounds(self) -> int:
        return len(self.marks) - 1

    @property
    def epochs(self) -> int:
        return int(self.marks[-1])

    def blocks(
        self, corpus: Corpus, model: Model, rank: int, first: int, readers: int
    ) -> Iterator[Block]:
        """The blocks of worker `rank`, from round `first` on."""
        start, stop = (len(corpus) * k // self.workers for k in (rank, rank + 1))
        epochs = np.floor(self.marks[:-1])
        ranges = start + (np.stack([self.marks[:-1], self.marks[1:]]) - epochs) * (stop - start)
        rates = self.lr * (1 - (1 - FINAL_RATE_SHARE) * self.marks / self.epochs)
        # In the text's own order a rare word comes in bursts, which lowers its vector's quality.
        stream = corpus.stream(ranges.T[first:].astype(np.int64).tolist(), readers, self.seed)
        for round, sentences in enumerate(stream, first):
            seed = np.random.SeedSequence([self.seed, round, rank])
            noise = model.draw_noise(len(sentences.ids), np.random.default_rng(seed))
            span, overlapped = (
                (rates[round], rates[round + 1]),
                self.marks[round] >= self.overlap_from,
            )
            yield Block(round, sentences, noise, span, seed, bool(overlapped))
