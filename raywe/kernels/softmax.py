"""Softmax on the calling thread alone. torch's would start a team of threads for each caller."""

import math

import numba
import numpy as np

FLOOR = -70.0
"""A logit further below the best counts as this far, which keeps clear of denormal numbers."""

_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))


@numba.njit(inline="always")
def _exp(x: np.float32) -> np.float32:
    """For x up to 1. Unlike the C library's, it compiles to vector instructions."""
    x = x if x > np.float32(FLOOR) else np.float32(FLOOR)
    twos = np.rint(x * np.float32(1 / math.log(2)))
    rest = x - twos * np.float32(math.log(2))
    value = np.float32(0)
    for coefficient in _SERIES:
        value = value * rest + coefficient
    return value * np.int32((np.int32(twos) + 127) << 23).view(np.float32)


@numba.njit(
    nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy", _nrt=False
)
def softmax(rows: np.ndarray, width: int) -> None:
    """Turn the first `width` values of each row into probabilities."""
    for number in range(len(rows)):
        row = rows[number]
        peak = np.int32(row[0])  # Whole numbers will do, and their maximum is vectorised.
        for column in range(width):
            peak = max(peak, np.int32(row[column]))
        total = np.float32(0)
        for column in range(width):
            row[column] = value = _exp(row[column] - np.float32(peak))
            total += value
        share = np.float32(1) / total
        for column in range(width):
            row[column] *= share
