"""Character n-grams hashed into buckets, as in fastText (Bojanowski et al. 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_FNV_OFFSET, _FNV_PRIME = np.uint32(2166136261), np.uint32(16777619)


@dataclass(frozen=True)
class NgramHasher:
    """Which buckets the n-grams of `<word>` fall in. It agrees with fastText's own models."""

    min_n: int
    max_n: int
    buckets: int

    def __call__(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """All words' buckets in one flat array, and the len(words) + 1 offsets into it."""
        text = "".join(f"<{word}>" for word in words).encode(errors="replace")
        data = np.frombuffer(text, np.int8)  # Signed, as fastText's FNV-1a takes its bytes.
        starts = np.flatnonzero(data >= -64)  # Bytes that start a character.
        widths = np.diff(starts, append=len(data))
        lengths = np.array([len(word) + 2 for word in words], np.int64)
        owners = np.repeat(np.arange(len(words)), lengths)
        remaining = np.cumsum(lengths)[owners] - np.arange(len(starts))

        hashes = np.full(len(starts), _FNV_OFFSET)
        found = np.full((len(starts), self.max_n), -1, np.int64)
        for n in range(1, self.max_n + 1):  # Extend the n-gram at every position at once.
            (live,) = np.nonzero(remaining >= n)
            for byte in range(4):
                at = live[widths[live + n - 1] > byte]
                hashes[at] = (hashes[at] ^ data[starts[at + n - 1] + byte].astype(np.uint32)) * (
                    _FNV_PRIME
                )
            if n == 1:  # A lone < or > is no n-gram.
                live = live[(remaining[live] > 1) & (remaining[live] < lengths[owners[live]])]
            if n >= self.min_n:
                found[live, n - 1] = hashes[live] % self.buckets
        positions, sizes = np.nonzero(found >= 0)
        offsets = np.searchsorted(owners[positions], np.arange(len(words) + 1))
        return found[positions, sizes], offsets
