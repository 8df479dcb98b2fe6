"""One step of beam search: each hypothesis's likeliest next tokens, and the best of those.

Only the long loop frees the GIL. NumPy's indexing frees it even for a few rows, and handing it
to another thread's search takes longer than such work. So that is compiled too.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numba
import numpy as np
from llvmlite.ir import Value

from raywe.kernels.ranking import merge_rows
from raywe.kernels.simd import INT32, INT64, LANES, Emitter, generated
from raywe.kernels.softmax import exponentiate

SENTENCE, LIMIT, ROOM, LENGTH, PATH = range(5)
"""The columns of a table of hypotheses, in which a sentence's rows are together.

They hold the sentence's number, the most tokens that it may get, and the places in its beam that no
finished hypothesis has taken. Then come the hypothesis's length and its tokens.
"""


class Choices(NamedTuple):
    """How each hypothesis may go on."""

    chances: np.ndarray
    """(rows, count): the highest probabilities, in order, and zero where the tokens run out."""
    tokens: np.ndarray
    of_wanted: np.ndarray
    """The probability of the token that each row was asked about."""


@generated
def _weigh(e: Emitter, logits: Value, width: Value, share: Value) -> None:
    e.ir.store(e.ir.extract_element(exponentiate(e, logits, width, INT64(1)), INT32(0)), share)


def likeliest(
    logits: Sequence[np.ndarray], size: int, banned: Sequence[int], count: int, wanted: np.ndarray
) -> Choices:
    """By the mean of the probabilities that each network's (rows, at least `size`) logits give.

    `wanted` has a token for each row. The logits may be overwritten.
    """
    height, each = len(wanted), logits[0][None]
    if len(logits) > 1 or each.shape[2] % LANES:
        each = np.empty((len(logits), height, size + -size % LANES), np.float32)
        for to, one in zip(each, logits, strict=True):
            to[:, :size] = one[:, :size]
    penalty = _penalty(each.shape[2], size, tuple(banned))
    numbers = _numbers(1 << max(height, len(penalty)).bit_length())
    chances, tokens = np.empty((height, count), np.float32), np.empty((height, count), np.int64)
    choices = Choices(chances, tokens, np.empty(height, np.float32))
    _rank(each, size, penalty, numbers, wanted, np.empty(len(logits), np.float32), *choices)
    return choices


@functools.lru_cache(16)
def _penalty(width: int, size: int, banned: tuple[int, ...]) -> np.ndarray:
    penalty = np.zeros(width, np.float32)
    penalty[size:] = penalty[list(banned)] = np.inf
    return penalty


_numbers = functools.lru_cache(4)(np.arange)


@numba.njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def _rank(
    logits: np.ndarray,
    size: int,
    penalty: np.ndarray,
    numbers: np.ndarray,
    wanted: np.ndarray,
    shares: np.ndarray,
    chances: np.ndarray,
    tokens: np.ndarray,
    of_wanted: np.ndarray,
) -> None:
    """Fill the last three. The first network's logits become all networks' summed weights."""
    networks, height, width = logits.shape
    for row in range(height):  # One at a time, so that it stays in the cache.
        for number in range(networks):
            for token in range(size, width):
                logits[number, row, token] = -np.inf
            _weigh(logits[number, row], width, shares[number:])
        for other in range(1, networks):
            ratio = shares[other] / shares[0]
            for token in range(width):
                logits[0, row, token] += ratio * logits[other, row, token]
        for rank in range(chances.shape[1]):
            chances[row, rank] = tokens[row, rank] = 0
        merge_rows(logits[0, row : row + 1], penalty, numbers[row:], numbers, chances, tokens)
        share = shares[0] / np.float32(networks)
        for rank in range(chances.shape[1]):
            chances[row, rank] *= share
        of_wanted[row] = logits[0, row, wanted[row]] * share


def extend(
    table: np.ndarray, scores: np.ndarray, choices: Choices, end: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fill each sentence's beam with its best ways to go on: their scores, parents and tokens.

    A row of `choices` has one more token than a beam holds, and wants the token `end`.
    """
    most = choices.tokens.size
    after, parents, last = np.empty(most), np.empty(most, np.int64), np.empty(most, np.int64)
    count = _choose(table, scores, *choices, end, np.zeros(len(table), int), after, parents, last)
    return after[:count], parents[:count], last[:count]


def continued(table: np.ndarray, parents: np.ndarray, last: np.ndarray) -> np.ndarray:
    """The hypotheses `parents`, each with one more token."""
    _append(children := rows_of(table, parents), last)
    return children


def rows_of(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`table[rows]`, without freeing the GIL."""
    _copy_rows(table, rows, out := np.empty((len(rows), table.shape[1]), table.dtype))
    return out


@numba.njit(cache=True, _nrt=False)
def _copy_rows(table: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for place, row in enumerate(rows):
        for column in range(table.shape[1]):
            out[place, column] = table[row, column]


@numba.njit(cache=True, _nrt=False)
def _append(table: np.ndarray, tokens: np.ndarray) -> None:
    for row, token in enumerate(tokens):
        table[row, PATH + table[row, LENGTH]] = token
        table[row, LENGTH] += 1


@numba.njit(cache=True, _nrt=False)
def _choose(
    table: np.ndarray,
    scores: np.ndarray,
    chances: np.ndarray,
    tokens: np.ndarray,
    ending: np.ndarray,
    end: int,
    ranks: np.ndarray,
    after: np.ndarray,
    parents: np.ndarray,
    last: np.ndarray,
) -> int:
    """Fill the last three, and say how far. Each ending is taken off the room in `table`."""
    count = first = 0
    while first < len(table):
        stop = first
        while stop < len(table) and table[stop, SENTENCE] == table[first, SENTENCE]:
            stop += 1
        room, length = table[first, ROOM], table[first, LENGTH]
        must_end = length >= table[first, LIMIT]
        for _ in range(room):
            best, parent = -np.inf, -1
            for row in range(first, stop):
                if length == 0 and tokens[row, ranks[row]] == end:  # No translation is empty.
                    ranks[row] += 1
                chance = ending[row] * (ranks[row] == 0) if must_end else chances[row, ranks[row]]
                score = scores[row] + math.log(np.float64(chance))
                if score > best:
                    best, parent = score, row
            if parent < 0:
                break
            after[count], parents[count] = best, parent
            last[count] = end if must_end else tokens[parent, ranks[parent]]
            room -= last[count] == end
            ranks[parent] += 1
            count += 1
        for row in range(first, stop):
            table[row, ROOM] = room
        first = stop
    return count
