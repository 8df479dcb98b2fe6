"""Exact search on the CPU: matrix products the size of the cache, each scanned once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from raywe.kernels.ranking import merge_columns, merge_rows

T = TypeVar("T")
Lists = tuple[np.ndarray, np.ndarray]

QUERY_BLOCK, KEY_BLOCK = 512, 1024
MAX_THREADS = 16  # Searching both ways, each thread keeps a list for every key.


def search(queries: np.ndarray, keys: np.ndarray, k: int, penalty: np.ndarray) -> Lists:
    """Scores and rows of each query's `k` best keys."""
    lists = empty_lists(len(queries), k)
    labels = np.arange(len(keys))
    in_threads(lambda slots: scan(queries, slots, keys, labels, penalty, lists), len(queries))
    return lists


def search_both_ways(
    first: np.ndarray,
    second: np.ndarray,
    k: int,
    first_penalty: np.ndarray,
    second_penalty: np.ndarray,
) -> tuple[Lists, Lists]:
    """`search` from `first` to `second` and back, for the price of one."""
    forward = empty_lists(len(first), min(k, len(second)))
    labels = np.arange(len(second))

    def scan_part(slots: np.ndarray) -> Lists:
        backward = empty_lists(len(second), min(k, len(first)))
        scan(first, slots, second, labels, second_penalty, forward, (first_penalty, backward))
        return backward

    parts = in_threads(scan_part, len(first))
    if len(parts) == 1:
        return forward, parts[0]
    scores, rows = (np.hstack(arrays) for arrays in zip(*parts, strict=True))
    order = np.argsort(-scores, axis=1, kind="stable")[:, : min(k, len(first))]
    return forward, (np.take_along_axis(scores, order, 1), np.take_along_axis(rows, order, 1))


def empty_lists(count: int, k: int) -> Lists:
    return np.full((count, k), -np.inf, np.float32), np.zeros((count, k), np.int64)


def scan(
    queries: np.ndarray,
    slots: np.ndarray,
    keys: np.ndarray,
    labels: np.ndarray,
    penalty: np.ndarray,
    lists: Lists,
    backward: tuple[np.ndarray, Lists] | None = None,
) -> None:
    """Merge the scores of `queries[slots]` with `keys`, which are called `labels`, into `lists`.

    `backward` holds the queries' penalties and the keys' own lists, if those are wanted too.
    """
    buffer = np.empty(QUERY_BLOCK * KEY_BLOCK, np.float32)
    for first in range(0, len(slots), QUERY_BLOCK):
        rows = slots[first : first + QUERY_BLOCK]
        block = queries[rows]
        for start in range(0, len(keys), KEY_BLOCK):
            part = slice(start, start + KEY_BLOCK)
            scores = buffer[: len(rows) * len(labels[part])].reshape(len(rows), -1)
            np.matmul(block, keys[part].T, out=scores)
            merge_rows(scores, penalty[part], rows, labels[part], *lists)
            if backward:
                query_penalty, (best, found) = backward
                merge_columns(scores, query_penalty[rows], rows, best[part], found[part])


def in_threads(work: Callable[[np.ndarray], T], count: int) -> Sequence[T]:
    """Share `range(count)` among as many threads as BLAS may use, each with a BLAS of one."""
    allowed = max((library.num_threads for library in _blas().lib_controllers), default=1)
    threads = min(allowed, MAX_THREADS, -(-count // QUERY_BLOCK))
    if threads <= 1:
        return [work(np.arange(count))]
    with _blas().limit(limits=1), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, np.array_split(np.arange(count), threads)))


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")
