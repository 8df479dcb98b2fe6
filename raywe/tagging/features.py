"""What the network sees of a word: itself and its spelling, as in Huang et al. (2015)."""

import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import regex

MOST_FEATURES = 100_000

_SUFFIXES, _PREFIXES = (1, 2, 3, 4), (1, 2, 3)
_PLAIN_MARKS = str.maketrans("’‘“”", "''\"\"")
_DIGIT = regex.compile(r"\d")
_CLASSES = {"X": r"\p{Lu}", "x": r"[\p{Ll}\p{Lo}\p{Lm}\p{M}]", "0": r"\d"}
_REPEATS = regex.compile(r"(?s)(.)\1\1+")


def fold(word: str) -> str:
    """A word in lower case, with plain quotes and with 0 for each digit."""
    return _DIGIT.sub("0", unicodedata.normalize("NFC", word.lower()).translate(_PLAIN_MARKS))


def pattern(word: str) -> str:
    """Xxx for Paris and 00.0 for 192.5: each character's class, at most twice in a row."""
    word = unicodedata.normalize("NFC", word).translate(_PLAIN_MARKS)
    for mark, members in reversed(_CLASSES.items()):
        word = regex.sub(members, mark, word)
    return _REPEATS.sub(r"\1\1", word)[:8]


def describe(word: str, spelling: bool) -> list[str]:
    """A word's features. Each starts with the digit of its slot, and the word itself is in 0."""
    values = [folded := fold(word)]
    if spelling:
        values += [pattern(word), *(folded[-n:] for n in _SUFFIXES)]
        values += [folded[:n] for n in _PREFIXES]
    return [f"{slot}{value}" for slot, value in enumerate(values)]


@dataclass(frozen=True, eq=False)
class Features:
    """The features of the training data. Row n stands for whatever is unknown in slot n."""

    names: list[str]
    counts: np.ndarray
    spelling: bool

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def choose(cls, words: Mapping[str, int], spelling: bool) -> "Features":
        """From the counts of `words`: each word, and the spelling features that occur twice."""
        counts: Counter[str] = Counter()
        for word, count in words.items():
            for name in describe(word, spelling):
                counts[name] += count
        kept = [(-n, name) for name, n in counts.items() if n > 1 or name[0] == "0"]
        kept = [(0, "")] * len(describe("", spelling)) + sorted(kept)[:MOST_FEATURES]
        return cls([name for _, name in kept], np.array([-n for n, _ in kept]), spelling)

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {name: row for row, name in enumerate(self.names)}

    def knows(self, word: str) -> bool:
        return f"0{fold(word)}" in self._rows

    def encode(self, words: Sequence[str]) -> np.ndarray:
        """The int64 (words, slots) rows of each word's features."""
        find = self._rows.get
        described = (describe(word, self.spelling) for word in words)
        return np.array([[find(name, n) for n, name in enumerate(one)] for one in described])

    def to_table(self) -> pa.Table:
        return pa.table({"name": self.names, "count": self.counts})

    @classmethod
    def from_table(cls, table: pa.Table, spelling: bool) -> "Features":
        return cls(table["name"].to_pylist(), table["count"].to_numpy(), spelling)
