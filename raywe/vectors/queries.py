"""Nearest neighbours and analogies, by cosine."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from raywe.config.similar import AnalogyRule
from raywe.errors import InputError
from raywe.vectors.neighbours import top_k

_COSMUL_EPSILON = 1e-6  # gensim's, so that scores compare.


class Neighbour(NamedTuple):
    word: str
    score: float


def row_lengths(matrix: np.ndarray) -> np.ndarray:
    """Each row's length, kept above zero. Dividing cosines by it spares a copy of the matrix."""
    return np.maximum(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)), np.float32(1e-30))


def analogy_terms(cosines: np.ndarray, rule: AnalogyRule) -> tuple[np.ndarray, np.ndarray]:
    """What a word adds to each candidate's score as a positive term, and takes as a negative one.

    3CosMul (Levy and Goldberg 2014) is a product, so its terms are logarithms.
    """
    if rule == "3cosadd":
        return cosines, cosines
    if rule != "3cosmul":
        raise InputError(f"rule must be 3cosadd or 3cosmul, not {rule!r}")
    shifted = np.maximum((1 + cosines) / 2, np.float32(1e-12))
    return np.log(shifted), np.log(shifted + np.float32(_COSMUL_EPSILON))


def score_words(
    matrix: np.ndarray, lengths: np.ndarray, terms: np.ndarray, positives: int, rule: AnalogyRule
) -> np.ndarray:
    """Every row's score for the unit vectors `terms`, of which the first `positives` attract."""
    if rule == "3cosadd":
        query = terms[:positives].sum(axis=0) - terms[positives:].sum(axis=0)
        return matrix @ (query / row_lengths(query[None])[0]) / lengths
    added, taken = analogy_terms(terms @ matrix.T / lengths, rule)
    return np.exp(added[:positives].sum(axis=0) - taken[positives:].sum(axis=0))


def best_words(
    words: Sequence[str], scores: np.ndarray, top: int, excluded: Collection[int | None]
) -> list[Neighbour]:
    """The `top` words by `scores`, without the rows in `excluded`."""
    if top < 1:
        raise InputError(f"top must be at least 1, not {top}")
    found = top_k(np.ones((1, 1), np.float32), scores[:, None], top + len(excluded))
    rows = [row for row in found.rows[0].tolist() if row not in excluded]
    return [Neighbour(words[row], float(scores[row])) for row in rows[:top]]
