"""Picking the best of a block of scores while it is still in the cache."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

CHUNK = 32
INDEX_BITS = 13
MAX_GROUP = 1 << INDEX_BITS
"""The most rows or columns that `match_block` can tell apart."""
_STEPS = 1 << (29 - INDEX_BITS)  # Scores within (-4, 4) keep this many steps a unit.


@intrinsic
def _above(_context: Any, scores: Any, costs: Any, floors: Any, start: Any) -> Any:
    """A bit for each of the `CHUNK` places from `start` on where `scores - costs > floors`.

    Each is a contiguous float32 array or one number. Numba would unroll a loop into scalar code.
    """
    if not {scores, costs, floors} <= {types.float32, types.float32[::1]}:
        return None
    vector = ir.VectorType(ir.FloatType(), CHUNK)

    def codegen(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        def lanes(kind: Any, value: ir.Value) -> ir.Value:
            if isinstance(kind, types.Array):
                first = builder.gep(
                    context.make_array(kind)(context, builder, value).data, args[3:]
                )
                return builder.load(builder.bitcast(first, vector.as_pointer()), align=4)
            one = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), CHUNK)(None))

        score, cost, floor = map(lanes, signature.args[:3], args)
        above = builder.fcmp_ordered(">", builder.fsub(score, cost), floor)
        return builder.zext(builder.bitcast(above, ir.IntType(CHUNK)), ir.IntType(64))

    return types.int64(scores, costs, floors, types.int64), codegen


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
    tested whole.
    """
    width = scores.shape[1]
    for row in range(len(scores)):
        line, slot = scores[row], slots[row]
        floor = best[slot, -1]
        for start in range(0, width, CHUNK):
            left = width - start
            hits = _above(line, penalty, floor, start) if left >= CHUNK else (1 << left) - 1
            while hits:
                column, hits = start + trailing_zeros(hits), hits & (hits - 1)
                score = line[column] - penalty[column]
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
        line, cost = scores[row], penalty[row]
        for start in range(0, width, CHUNK):
            left = width - start
            hits = _above(line, cost, floors, start) if left >= CHUNK else (1 << left) - 1
            while hits:
                column, hits = start + trailing_zeros(hits), hits & (hits - 1)
                score = line[column] - cost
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
