"""An alignment's stored translations, scored and spelt out for reading one word's at a time."""

import numpy as np
import orjson

from raywe.alignment.alignment import Alignment

BLOCK_WORDS = 2048
PLACES = 4
"""Of scores and confidence."""

_SCORE, _CONFIDENCE, _END = b"\xfd", b"\xfe", b"\xff"
"""They stand for JSON's keys and brackets, which would double the table. UTF-8 never has them."""


class ScoredTable:
    """Scoring one word takes NumPy as long as Serve takes for the request.

    The rest of a lookup is mostly cache misses, so a word's translations are one run of text.
    """

    def __init__(self, alignment: Alignment) -> None:
        rows = alignment.retriever.source.table_rows
        width = rows.shape[1]
        blocks = [
            slice(at, min(at + BLOCK_WORDS, len(rows))) for at in np.r_[: len(rows) : BLOCK_WORDS]
        ]
        figures = np.empty((2, *rows.shape), np.int32)
        for own in blocks:
            # Not `rank_rows`, which would copy, and so page in, vectors that are not needed.
            ranking = alignment.retriever.rank(
                alignment.source.matrix[own], np.r_[own], width, alignment.reliability
            )
            figures[:, own] = np.rint(10.0**PLACES * np.array(ranking[1:]))
        words = np.array([orjson.dumps(word)[1:-1] for word in alignment.target.words], object)
        columns = (
            (words, rows),
            _spelt(figures[0], _SCORE + b"%r"),
            _spelt(figures[1], _CONFIDENCE + b"%r" + _END),
        )
        self._text = b"".join(
            b"".join(np.dstack([texts[which[own]] for texts, which in columns]).flat)
            for own in blocks
        )
        ends = np.flatnonzero(np.frombuffer(self._text, "S1") == _END)
        # A flat view gives Python's own numbers.
        self._starts = np.r_[0, ends[width - 1 :: width] + 1].data

    def read(self, row: int, top: int) -> bytes:
        """The best `schema.Translation`s of a word that the table holds, as a JSON list."""
        best = self._text[self._starts[row] : self._starts[row + 1]].split(_END, top)[:-1]
        text = b'[{"word":"%b}]' % b'},{"word":"'.join(best)
        return text.replace(_SCORE, b'","score":').replace(_CONFIDENCE, b',"confidence":')


def _spelt(figures: np.ndarray, template: bytes) -> tuple[np.ndarray, np.ndarray]:
    """A text for each distinct figure, and which of them each figure has."""
    distinct, which = np.unique(figures, return_inverse=True)
    texts = [template % (figure / 10**PLACES) for figure in distinct.tolist()]
    return np.array(texts, object), which.reshape(figures.shape)
