"""Picking the best of a block of scores while it is still in the cache."""

import numba
import numpy as np

CHUNK = 32
INDEX_BITS = 13
MAX_GROUP = 1 << INDEX_BITS
"""The most rows or columns that `match_block` can tell apart."""
_STEPS = 1 << (29 - INDEX_BITS)  # Scores within (-4, 4) keep this many steps a unit.


@numba.njit(inline="always")
def _insert(best: np.ndarray, found: np.ndarray, slot: int, score: float, label: int) -> None:
    place = best.shape[1] - 1
    while place > 0 and best[slot, place - 1] < score:
        best[slot, place] = best[slot, place - 1]
        found[slot, place] = found[slot, place - 1]
        place -= 1
    best[slot, place] = score
    found[slot, place] = label


@numba.njit(nogil=True, cache=True)
def merge_rows(
    scores: np.ndarray,
    penalty: np.ndarray,
    slots: np.ndarray,
    labels: np.ndarray,
    best: np.ndarray,
    found: np.ndarray,
) -> None:
    """Merge each row of `scores - penalty` into the sorted list `best[slots[row]]`.

    `found` gets the `labels` of the columns. Few scores beat a list's last, so chunks are first
    tested whole, in a loop that compiles to vector instructions.
    """
    width = scores.shape[1]
    for row in range(len(scores)):
        slot = slots[row]
        floor = best[slot, -1]
        for start in range(0, width, CHUNK):
            if start + CHUNK <= width:
                hit = False
                for offset in range(CHUNK):
                    at = np.uint64(start + offset)
                    hit |= scores[row, at] - penalty[at] > floor
                if not hit:
                    continue
            for column in range(start, min(start + CHUNK, width)):
                score = scores[row, column] - penalty[column]
                if score > floor:
                    _insert(best, found, slot, score, labels[column])
                    floor = best[slot, -1]


@numba.njit(nogil=True, cache=True)
def merge_columns(
    scores: np.ndarray, penalty: np.ndarray, labels: np.ndarray, best: np.ndarray, found: np.ndarray
) -> None:
    """Like `merge_rows` for the transpose: a list for each column, and a penalty for each row."""
    width = scores.shape[1]
    floors = best[:, -1].copy()
    for row in range(len(scores)):
        cost = penalty[row]
        for start in range(0, width, CHUNK):
            if start + CHUNK <= width:
                hit = False
                for offset in range(CHUNK):
                    at = np.uint64(start + offset)
                    hit |= scores[row, at] - cost > floors[at]
                if not hit:
                    continue
            for column in range(start, min(start + CHUNK, width)):
                score = scores[row, column] - cost
                if score > floors[column]:
                    _insert(best, found, column, score, labels[row])
                    floors[column] = best[column, -1]


@numba.njit(nogil=True, cache=True)
def match_block(
    cosines: np.ndarray, row_penalty: np.ndarray, column_penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's best column and each column's best row after penalties; then their top cosines.

    A rounded score and its index share one integer, so that a plain maximum finds both.
    """
    height, width = cosines.shape
    lowest = np.int32(-(1 << 31))
    row_cost = (row_penalty * _STEPS).astype(np.int32)
    column_cost = (column_penalty * _STEPS).astype(np.int32)
    row_best, row_top = np.empty(height, np.int32), np.empty(height, np.int32)
    column_best, column_top = np.full(width, lowest), np.full(width, lowest)
    for row in range(height):
        best = top = lowest
        cost = row_cost[row]
        for column in range(width):
            level = np.int32(cosines[row, column] * np.float32(_STEPS))
            top = max(top, level)
            best = max(best, np.int32((level - column_cost[column]) << INDEX_BITS | column))
            column_top[column] = max(column_top[column], level)
            marked = np.int32((level - cost) << INDEX_BITS | row)
            column_best[column] = max(column_best[column], marked)
        row_best[row], row_top[row] = best, top
    mask = MAX_GROUP - 1
    return row_best & mask, column_best & mask, row_top / _STEPS, column_top / _STEPS
