"""Finding words' rows without indexing a whole vocabulary for the sake of one query."""

from collections.abc import Iterable, Sequence
from itertools import compress, count

PASSES = 4
"""Indexing every word costs about as much as this many passes over them."""


class WordIndex:
    """Each word's first row. Threads may share it."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        self._rows: dict[str, int | None] = {}
        self._passes, self._is_whole = 0, False

    def get(self, word: str) -> int | None:
        if not (self._is_whole or word in self._rows):
            self.expect([word])
        return self._rows.get(word)

    def expect(self, asked: Iterable[str]) -> None:
        """Find all of `asked` in one pass, before `get` is called for each."""
        if self._is_whole or not (wanted := set(asked).difference(self._rows)):
            return
        self._passes += 1
        if self._passes > PASSES:
            self.complete()
            return
        words = self._words
        found: dict[str, int | None] = dict.fromkeys(wanted)
        for row in compress(count(), map(wanted.__contains__, words)):
            found[words[row]] = row
            wanted.remove(words[row])
            if not wanted:
                break
        self._rows.update(found)

    def complete(self) -> None:
        """Index every word now, so that no later call waits for a pass."""
        if not self._is_whole:
            rows = reversed(range(len(self._words)))
            self._rows = dict(zip(reversed(self._words), rows, strict=True))
            self._is_whole = True
