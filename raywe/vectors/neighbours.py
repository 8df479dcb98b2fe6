"""The one neighbour search: top-k by inner product, and CSLS on top of it. NumPy in and out.

No backend holds all scores at once, and each is imported only when it is used.
"""

from typing import Literal, NamedTuple

import numpy as np

Backend = Literal["numpy", "numba", "cells", "torch", "faiss"]

CSLS_NEIGHBOURS = 10
FEW_QUERIES = 256
"""Up to this many, NumPy answers before a faster backend has been imported."""
EXACT_SCORES = 10**10
"""Beyond this many pairs, a CPU searches approximately: see `search_cells` for the recall."""
_BLOCK_SCORES = 1 << 22
_SHORTLIST = 16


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
    queries: np.ndarray,
    keys: np.ndarray,
    k: int,
    penalty: np.ndarray | None = None,
    *,
    device: str = "cpu",
    backend: Backend | None = None,
) -> Neighbours:
    """The `k` keys with the highest `query @ key - penalty[key]`; all keys if there are fewer."""
    k = min(k, len(keys))
    if k == 0 or len(queries) == 0:
        return Neighbours(np.zeros((len(queries), k), np.float32), np.zeros((len(queries), k), int))
    task = np.asarray(queries, np.float32), np.asarray(keys, np.float32), k, _cost(penalty, keys)
    match backend or choose_backend(len(queries), len(keys), k, device):
        case "numba":
            from raywe.vectors import search_cpu

            return Neighbours(*search_cpu.search(*task))
        case "cells":
            from raywe.vectors import search_cells

            return Neighbours(*search_cells.search(*task))
        case "torch":
            from raywe.vectors import search_torch

            return Neighbours(*search_torch.search(*task, device))
        case "faiss":
            from raywe.vectors import search_faiss

            return Neighbours(*search_faiss.search(*task, device))
    return _search_numpy(*task)


def choose_backend(queries: int, keys: int, k: int, device: str) -> Backend:
    """The backend for a search of this size."""
    if queries <= FEW_QUERIES:
        return "numpy"
    if device == "cuda":
        from raywe.vectors import search_faiss

        return "faiss" if k <= search_faiss.MAX_GPU_K and search_faiss.has_gpu() else "torch"
    return "cells" if queries * keys > EXACT_SCORES else "numba"


def top_k_both_ways(
    first: np.ndarray,
    second: np.ndarray,
    k: int,
    first_penalty: np.ndarray | None = None,
    second_penalty: np.ndarray | None = None,
    *,
    device: str = "cpu",
) -> tuple[Neighbours, Neighbours]:
    """`top_k` from `first` to `second` and back; in one pass where the backend can."""
    if choose_backend(len(first), len(second), k, device) != "numba":
        return (
            top_k(first, second, k, second_penalty, device=device),
            top_k(second, first, k, first_penalty, device=device),
        )
    from raywe.vectors.search_cpu import search_both_ways

    first, second = np.asarray(first, np.float32), np.asarray(second, np.float32)
    costs = _cost(first_penalty, first), _cost(second_penalty, second)
    forward, backward = search_both_ways(first, second, k, *costs)
    return Neighbours(*forward), Neighbours(*backward)


def radii(
    vectors: np.ndarray, others: np.ndarray, k: int = CSLS_NEIGHBOURS, *, device: str = "cpu"
) -> np.ndarray:
    """Each unit vector's mean cosine with its `k` nearest `others`: high for hubs."""
    return top_k(vectors, others, k, device=device).scores.mean(axis=1)


def csls_top_k(
    queries: np.ndarray,
    keys: np.ndarray,
    k: int,
    key_radii: np.ndarray | None = None,
    query_radii: np.ndarray | None = None,
    *,
    device: str = "cpu",
) -> Neighbours:
    """The `k` best keys by CSLS, `2 cos - r(query) - r(key)`, for unit vectors.

    If `queries` are only some of their language's vectors, pass `radii(keys, all of them)`.
    """
    key_radii = radii(keys, queries, device=device) if key_radii is None else key_radii
    query_radii = radii(queries, keys, device=device) if query_radii is None else query_radii
    scores, rows = top_k(queries, keys, k, key_radii / 2, device=device)
    return Neighbours(2 * scores - query_radii[:, None], rows)


def csls_matches(
    first: np.ndarray, second: np.ndarray, *, device: str = "cpu"
) -> tuple[np.ndarray, np.ndarray]:
    """Each row of `first`'s best row of `second` by CSLS, and the reverse, in about one pass.

    A pair in which neither is among the other's nearest has a bounded score. Only the few words
    whose best listed pair falls below that bound are searched again.
    """
    forward, backward = top_k_both_ways(first, second, _SHORTLIST, device=device)
    return (
        _best_listed(first, second, forward, backward, device),
        _best_listed(second, first, backward, forward, device),
    )


def _best_listed(
    queries: np.ndarray, keys: np.ndarray, forward: Neighbours, backward: Neighbours, device: str
) -> np.ndarray:
    key_radii = backward.scores[:, :CSLS_NEIGHBOURS].mean(axis=1)
    owners = np.concatenate([np.indices(forward.rows.shape)[0], backward.rows], axis=None)
    listed = np.concatenate([forward.rows, np.indices(backward.rows.shape)[0]], axis=None)
    scores = 2 * np.concatenate([forward.scores, backward.scores], axis=None) - key_radii[listed]
    best, matches = np.full(len(queries), -np.inf, np.float32), np.zeros(len(queries), np.int64)
    np.maximum.at(best, owners, scores)
    winners = scores == best[owners]
    matches[owners[winners]] = listed[winners]
    bound = forward.scores[:, -1] + (backward.scores[:, -1] - key_radii).max()
    unsure = np.flatnonzero(best < bound)
    matches[unsure] = top_k(queries[unsure], keys, 1, key_radii / 2, device=device).rows[:, 0]
    return matches


def _cost(penalty: np.ndarray | None, keys: np.ndarray) -> np.ndarray:
    # A copy, so that Numba never compiles a second, read-only form.
    return np.zeros(len(keys), np.float32) if penalty is None else np.array(penalty, np.float32)


def _search_numpy(queries: np.ndarray, keys: np.ndarray, k: int, penalty: np.ndarray) -> Neighbours:
    found = Neighbours(np.empty((len(queries), k), np.float32), np.empty((len(queries), k), int))
    step = max(1, _BLOCK_SCORES // len(keys))
    for start in range(0, len(queries), step):
        scores = queries[start : start + step] @ keys.T
        scores -= penalty
        rows = np.sort(np.argpartition(scores, -k, axis=1)[:, -k:], axis=1)
        best = np.take_along_axis(scores, rows, 1)
        order = np.argsort(-best, axis=1, kind="stable")
        found.scores[start : start + step] = np.take_along_axis(best, order, 1)
        found.rows[start : start + step] = np.take_along_axis(rows, order, 1)
    return found
