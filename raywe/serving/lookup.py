"""Candidates for words: from the table at once, or from a scan that many requests share."""

import asyncio

from raywe.alignment.alignment import Alignment, Candidate
from raywe.serving.batching import Batcher

BATCH_WORDS = 1000


class Lookup:
    """Reads the table in the event loop. Other words need a scan of the vocabulary, in a thread."""

    def __init__(self) -> None:
        self._scan = Batcher(_scan, BATCH_WORDS)

    async def __call__(
        self, alignment: Alignment, words: list[str], top: int
    ) -> dict[str, list[Candidate]]:
        """The candidates of each of `words`."""
        source, found, unlisted = alignment.source, {}, {}
        for word in words:
            row = source.find(word)
            found[word] = [] if row is None else alignment.listed(row, top)
            if not found[word] and (row is not None or source.subwords):
                unlisted[word] = None
        if unlisted:
            scanned = await self._scan((alignment, top), list(unlisted))
            found.update(zip(unlisted, scanned, strict=True))
        return found


async def _scan(key: tuple[Alignment, int], words: list[str]) -> list[list[Candidate]]:
    alignment, top = key
    return await asyncio.to_thread(alignment.candidates, words, top)
