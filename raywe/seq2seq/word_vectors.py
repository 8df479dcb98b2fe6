"""Starting a word-level translator's embeddings from trained word vectors."""

import logging
from collections.abc import Sequence

import numpy as np

from raywe.errors import InputError
from raywe.seq2seq.learning import Rows
from raywe.text.sentence_codes import END, Code
from raywe.vectors.neighbours import unit
from raywe.vectors.vectors import Vectors

log = logging.getLogger(__name__)


def first_rows(
    codes: Sequence[Code], spaces: Sequence[Vectors | None], dim: int
) -> tuple[Rows | None, Rows | None]:
    """Unit rows of `dim` values for the source and target words that have a vector.

    Wider vectors keep their principal directions. Both sides get the same ones if they are equally
    wide, so that aligned vectors stay aligned.
    """
    found = {}
    for side, code, vectors in zip(("source", "target"), codes, spaces, strict=True):
        if vectors is not None:
            matrix, known = vectors.lookup(code.tokens)
            known[: END + 1] = False
            if not known.any():
                raise InputError(f"{side}_vectors has no vector for any {side} word of the text")
            log.info("%d of %d %s words start from a vector", known.sum(), len(known), side)
            found[side] = Rows(np.flatnonzero(known), unit(matrix[known]))

    def fitted(rows: Rows) -> Rows:
        width = rows.values.shape[1]
        if width <= dim:
            return rows._replace(values=np.pad(rows.values, ((0, 0), (0, dim - width))))
        both = np.concatenate(
            [one.values for one in found.values() if one.values.shape[1] == width]
        )
        directions = np.linalg.eigh(both.T @ both).eigenvectors[:, -dim:]
        return rows._replace(values=unit(rows.values @ directions))

    source, target = (fitted(found[s]) if s in found else None for s in ("source", "target"))
    return source, target
