"""Translations of words: from the table at once, or from a scan that many requests share."""

from typing import Any

import orjson

from raywe.alignment.alignment import Alignment, Candidate
from raywe.serving.batching import Batcher
from raywe.serving.table import PLACES, ScoredTable

BATCH_WORDS = 1000


class Dictionary:
    """One direction of an alignment."""

    def __init__(self, alignment: Alignment) -> None:
        self.alignment = alignment
        alignment.source.index.complete()  # Before any request.
        self._find, self._read = alignment.source.find, ScoredTable(alignment).read
        self._listed = len(alignment.retriever.source.table_rows)
        self._scan: Batcher[int, list[Candidate]] = Batcher(
            lambda top, words: alignment.candidates(words, top), BATCH_WORDS
        )

    def listed(self, word: str, top: int) -> dict[str, Any] | None:
        """The `schema.WordResult` of a word that the table holds; otherwise None."""
        row = self._find(word)
        if row is None or row >= self._listed:
            return None
        return {"word": word, "known": True, "translations": orjson.Fragment(self._read(row, top))}

    async def results(self, words: list[str], top: int) -> list[dict[str, Any]]:
        """A `schema.WordResult` for each of `words`."""
        results, unlisted = [], []
        for word in words:
            if not (result := self.listed(word, top)):
                result = {"word": word, "known": self._find(word) is not None, "translations": []}
                if result["known"] or self.alignment.source.subwords:
                    unlisted.append(result)
            results.append(result)
        if unlisted:
            scanned = await self._scan(top, [str(result["word"]) for result in unlisted])
            for result, candidates in zip(unlisted, scanned, strict=True):
                result["translations"] = [
                    {
                        "word": word,
                        "score": round(score, PLACES),
                        "confidence": round(chance, PLACES),
                    }
                    for word, score, chance in candidates
                ]
        return results

    async def candidates(self, entries: list[str], top: int) -> dict[str, list[Candidate]]:
        """The candidates of entries of the vocabulary."""
        rows: dict[str, Any] = {entry: self._find(entry) for entry in entries}
        listed = [entry for entry in entries if rows[entry] < self._listed]
        unlisted = [entry for entry in entries if rows[entry] >= self._listed]
        if top == 1:
            found = [[Candidate(**orjson.loads(self._read(rows[entry], 1))[0])] for entry in listed]
        else:  # Runners-up are ordered by their exact scores.
            found = self.alignment.candidates(listed, top)
        return dict(zip(listed + unlisted, found + await self._scan(top, unlisted), strict=True))
