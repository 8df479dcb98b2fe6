"""Testing a supervised map on a part of its own dictionary."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from raywe.alignment.spaces import Maps, Pairs, Spaces
from raywe.vectors.neighbours import csls_top_k, radii, unit

SHARE, MAX_WORDS = 0.2, 1000
FREQUENT_WORDS = 10_000


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A dictionary split by source word: `gold` to test on, and the `rest` to fit."""

    spaces: Spaces
    gold: Pairs
    rest: Pairs

    @classmethod
    def split(cls, spaces: Spaces, pairs: Pairs, seed: int) -> Self:
        words = np.unique(pairs.source)
        count = min(int(SHARE * len(words)), MAX_WORDS)
        is_held = np.isin(pairs.source, np.random.default_rng(seed).choice(words, count, False))
        return cls(spaces, pairs.where(is_held), pairs.where(~is_held))

    @property
    def words(self) -> np.ndarray:
        return np.unique(self.gold.source)

    @property
    def candidates(self) -> np.ndarray:
        """The right answers, and the frequent words that compete with them."""
        return np.union1d(np.arange(len(self.spaces.target))[:FREQUENT_WORDS], self.gold.target)

    def hits(self, maps: Maps) -> int:
        """How many held-out words `maps` translate rightly."""
        source, device = self.spaces.source, self.spaces.device
        keys = unit(self.spaces.target[self.candidates] @ maps.target)
        key_radii = radii(keys, unit(source[:FREQUENT_WORDS] @ maps.source), device=device)
        queries = unit(source[self.words] @ maps.source)
        guesses = self.candidates[csls_top_k(queries, keys, 1, key_radii, device=device).rows[:, 0]]
        return len(set(zip(*self.gold, strict=True)) & set(zip(self.words, guesses, strict=True)))
