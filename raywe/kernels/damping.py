"""Adding changes to rows, scaled direction by direction. `embedding.merge` chooses the scales."""

from typing import NamedTuple

import numba
import numpy as np


class Damping(NamedTuple):
    """For a list of rows."""

    bases: np.ndarray
    """float32 (2, directions, dim): orthonormal directions, for input and for output rows."""
    sides: np.ndarray
    """uint8 for each row: 0 for an input, 1 for an output."""
    scales: np.ndarray
    """float32 (rows, directions + 1): along each direction, and last along all others."""


@numba.njit(fastmath={"reassoc", "contract"}, inline="always")
def _damp(change: np.ndarray, damping: Damping, i: int, damped: np.ndarray) -> None:
    basis, scales = damping.bases[damping.sides[i]], damping.scales[i]
    for k in range(len(damped)):
        damped[k] = scales[-1] * change[k]
    for j in range(len(basis)):
        along = np.float32(0)
        for k in range(len(damped)):
            along += change[k] * basis[j, k]
        along *= scales[j] - scales[-1]
        for k in range(len(damped)):
            damped[k] += along * basis[j, k]


@numba.njit(fastmath={"reassoc", "contract"}, nogil=True, cache=True)
def commit(table: np.ndarray, summed: np.ndarray, rows: np.ndarray, damping: Damping) -> None:
    """Move the damped `rows` of `summed` into `table`, leaving zeros."""
    damped = np.empty(table.shape[1], np.float32)
    for i, row in enumerate(rows):
        _damp(summed[row], damping, i, damped)
        for k in range(len(damped)):
            table[row, k] += damped[k]
            summed[row, k] = 0


@numba.njit(nogil=True, cache=True)
def add_rows(summed: np.ndarray, rows: np.ndarray, changes: np.ndarray) -> None:
    for i, row in enumerate(rows):
        for k in range(summed.shape[1]):
            summed[row, k] += changes[i, k]


@numba.njit(fastmath={"reassoc", "contract"}, nogil=True, cache=True)
def exchange(shared: np.ndarray, own: np.ndarray, before: np.ndarray, damping: Damping) -> None:
    """Add a thread's damped changes to the shared rows, and take those as its new start."""
    dim = damping.bases.shape[2]
    change, damped = np.empty(dim, np.float32), np.empty(dim, np.float32)
    for row in range(len(shared)):
        for k in range(dim):
            change[k] = own[row, k] - before[row, k]
        _damp(change, damping, row, damped)
        for k in range(dim):
            shared[row, k] += damped[k]
        for k in range(dim):
            own[row, k] = before[row, k] = shared[row, k]
