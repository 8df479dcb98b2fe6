"""An alignment's stored translations, scored and laid out for reading one word's at a time."""

import struct
from typing import Any

import numpy as np

from raywe.alignment.alignment import Alignment

BLOCK_WORDS = 2048
UNITS = 1e4
"""Scores and confidence are given to four places."""

_END = b"\xff"
"""Closes a word. UTF-8 never has this byte."""
_FIGURES = struct.Struct("=ih")
"""A score and a confidence, in `UNITS`."""


class ScoredTable:
    """Scoring one word takes NumPy as long as Serve takes for the request.

    The rest of a lookup is mostly cache misses, so a word's translations are kept side by side.
    """

    def __init__(self, alignment: Alignment) -> None:
        rows = alignment.retriever.source.table_rows
        spelt = np.array([word.encode() + _END for word in alignment.target.words], object)
        lengths = np.fromiter(map(len, spelt), np.int32)
        starts = np.r_[0, lengths[rows].sum(1).cumsum()]
        text, figures = np.empty(starts[-1], np.uint8), np.empty(rows.shape, "i4,i2")
        for start in range(0, len(rows), BLOCK_WORDS):
            own = slice(start, min(start + BLOCK_WORDS, len(rows)))
            text.data[starts[start] : starts[own.stop]] = b"".join(spelt[rows[own]].flat)
            # Not `rank_rows`, which would copy, and so page in, vectors that are not needed.
            ranking = alignment.retriever.rank(
                alignment.source.matrix[own], np.r_[own], rows.shape[1], alignment.reliability
            )
            figures["f0"][own], figures["f1"][own] = np.rint(UNITS * np.array(ranking[1:]))
        # Flat views, which slice faster than arrays and give Python's own numbers.
        self._starts, self._text, self._figures = starts.data, text.data, figures.ravel().data
        self._width = rows.shape[1]

    def read(self, row: int, top: int) -> list[dict[str, Any]]:
        """The best `schema.Translation`s of a word that the table holds."""
        first, top = row * self._width, min(top, self._width)
        figures = _FIGURES.iter_unpack(self._figures[first : first + top])
        words = self._text[self._starts[row] : self._starts[row + 1]].tobytes().split(_END, top)
        return [
            {"word": word.decode(), "score": score / UNITS, "confidence": chance / UNITS}
            for (score, chance), word in zip(figures, words, strict=False)
        ]
