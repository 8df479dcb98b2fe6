"""The one neighbour search: top-k by inner product, and CSLS on top of it. NumPy in and out."""

from typing import NamedTuple

import numpy as np

CSLS_NEIGHBOURS = 10
BLOCK_SCORES = 1 << 22


class Neighbours(NamedTuple):
    """Each query's best keys, best first. Both arrays are (queries, k)."""

    scores: np.ndarray
    rows: np.ndarray


def unit(matrix: np.ndarray) -> np.ndarray:
    """A float32 copy with rows of length 1. Rows of zeros stay so."""
    matrix = np.asarray(matrix, np.float32)
    lengths = np.sqrt(np.einsum("...i,...i->...", matrix, matrix))[..., None]
    return matrix / np.maximum(lengths, np.float32(1e-30))


def top_k(
    queries: np.ndarray, keys: np.ndarray, k: int, penalty: np.ndarray | None = None
) -> Neighbours:
    """The `k` keys with the highest `query @ key - penalty[key]`; all keys if there are fewer."""
    k = min(k, len(keys))
    found = Neighbours(np.empty((len(queries), k), np.float32), np.empty((len(queries), k), int))
    step = max(1, BLOCK_SCORES // max(1, len(keys)))
    for start in range(0, len(queries) if k else 0, step):
        scores = queries[start : start + step] @ keys.T
        if penalty is not None:
            scores -= penalty
        rows = np.sort(np.argpartition(scores, -k, axis=1)[:, -k:], axis=1)
        best = np.take_along_axis(scores, rows, 1)
        order = np.argsort(-best, axis=1, kind="stable")
        found.scores[start : start + step] = np.take_along_axis(best, order, 1)
        found.rows[start : start + step] = np.take_along_axis(rows, order, 1)
    return found


def radii(vectors: np.ndarray, others: np.ndarray, k: int = CSLS_NEIGHBOURS) -> np.ndarray:
    """Each unit vector's mean cosine with its `k` nearest `others`: high for hubs."""
    return top_k(vectors, others, k).scores.mean(axis=1)


def csls_top_k(
    queries: np.ndarray,
    keys: np.ndarray,
    k: int,
    key_radii: np.ndarray | None = None,
    query_radii: np.ndarray | None = None,
) -> Neighbours:
    """The `k` best keys by CSLS, `2 cos - r(query) - r(key)`, for unit vectors.

    If `queries` are only some of their language's vectors, pass `radii(keys, all of them)`.
    """
    key_radii = radii(keys, queries) if key_radii is None else key_radii
    query_radii = radii(queries, keys) if query_radii is None else query_radii
    scores, rows = top_k(queries, keys, k, key_radii / 2)
    return Neighbours(2 * scores - query_radii[:, None], rows)
