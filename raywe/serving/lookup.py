"""Translations of words: from the table at once, or from a scan that many requests share."""

from typing import Any

import numpy as np

from raywe.alignment.alignment import Alignment, Candidate
from raywe.serving.batching import Batcher

BATCH_WORDS = 1000
BLOCK_WORDS = 2048
UNITS = 1e4
"""Scores and confidence are given to four places."""


class Dictionary:
    """One direction of an alignment, with its whole table scored.

    Scoring one word takes NumPy as long as Serve takes for the request, and reading it takes 2 µs.
    """

    def __init__(self, alignment: Alignment) -> None:
        self.alignment = alignment
        self._find, self._words = alignment.source.find, alignment.target.words
        alignment.source.index.complete()  # Before any request.
        rows = alignment.retriever.source.table_rows
        self._listed, self._width = rows.shape
        # Flat views, which slice faster than arrays and give Python's own numbers.
        self._rows, self._scores, self._chances = (
            array.ravel().data for array in (rows, *_score_table(alignment))
        )
        self._scan: Batcher[int, list[Candidate]] = Batcher(
            lambda top, words: alignment.candidates(words, top), BATCH_WORDS
        )

    def listed(self, word: str, top: int) -> dict[str, Any] | None:
        """The `schema.WordResult` of a word that the table holds; otherwise None."""
        row = self._find(word)
        if row is None or row >= self._listed:
            return None
        return {"word": word, "known": True, "translations": self._read(row, top)}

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
                    {"word": word, "score": round(score, 4), "confidence": round(chance, 4)}
                    for word, score, chance in candidates
                ]
        return results

    async def candidates(self, entries: list[str], top: int) -> dict[str, list[Candidate]]:
        """The candidates of entries of the vocabulary."""
        rows: dict[str, Any] = {entry: self._find(entry) for entry in entries}
        listed = [entry for entry in entries if rows[entry] < self._listed]
        unlisted = [entry for entry in entries if rows[entry] >= self._listed]
        if top == 1:
            found = [[Candidate(**self._read(rows[entry], 1)[0])] for entry in listed]
        else:  # Runners-up are ordered by their exact scores.
            found = self.alignment.candidates(listed, top)
        return dict(zip(listed + unlisted, found + await self._scan(top, unlisted), strict=True))

    def _read(self, row: int, top: int) -> list[dict[str, Any]]:
        words, rows, scores, chances = self._words, self._rows, self._scores, self._chances
        start = row * self._width
        return [
            {"word": words[rows[i]], "score": scores[i] / UNITS, "confidence": chances[i] / UNITS}
            for i in range(start, start + min(top, self._width))
        ]


def _score_table(alignment: Alignment) -> tuple[np.ndarray, np.ndarray]:
    """The score and the confidence of each entry of the stored table, in `UNITS`."""
    retriever = alignment.retriever
    words, width = shape = retriever.source.table_rows.shape
    scores, chances = np.empty(shape, np.int32), np.empty(shape, np.int16)
    for start in range(0, words, BLOCK_WORDS):
        own = slice(start, min(start + BLOCK_WORDS, words))
        # Not `rank_rows`, which would copy, and so page in, vectors that the table makes needless.
        ranking = retriever.rank(
            alignment.source.matrix[own], np.r_[own], width, alignment.reliability
        )
        scores[own], chances[own] = np.rint(UNITS * np.array(ranking[1:]))
    return scores, chances
