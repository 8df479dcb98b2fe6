"""Candidates for the words of many requests at once."""

import asyncio

from raywe.alignment.alignment import Alignment, Candidate
from raywe.alignment.retrieval import TABLE_WORDS
from raywe.serving.batching import Batcher

BATCH_WORDS = 1000


class Lookup:
    """Reads the table in the event loop. Other words need a scan of the vocabulary, in a thread."""

    def __init__(self) -> None:
        self._read, self._scan = Batcher(_read, BATCH_WORDS), Batcher(_scan, BATCH_WORDS)

    async def __call__(
        self, alignment: Alignment, words: list[str], top: int
    ) -> dict[str, list[Candidate]]:
        """The candidates of each of `words` that may have a vector."""
        listed, unlisted = [], []
        for word in dict.fromkeys(words):
            row = alignment.source.find(word)
            if row is not None and row < TABLE_WORDS:
                listed.append(word)
            elif row is not None or alignment.source.subwords:
                unlisted.append(word)
        found = await self._read((alignment, top), listed)
        found += await self._scan((alignment, top), unlisted)
        return dict(zip(listed + unlisted, found, strict=True))


async def _read(key: tuple[Alignment, int], words: list[str]) -> list[list[Candidate]]:
    alignment, top = key
    return alignment.candidates(words, top)


async def _scan(key: tuple[Alignment, int], words: list[str]) -> list[list[Candidate]]:
    alignment, top = key
    return await asyncio.to_thread(alignment.candidates, words, top)
