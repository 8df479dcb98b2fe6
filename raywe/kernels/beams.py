"""One step of beam search: each hypothesis's likeliest next tokens, and the best of those."""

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
    each[:, :, size:] = -np.inf
    penalty = np.zeros(each.shape[2], np.float32)
    penalty[size:] = penalty[banned] = np.inf
    chances, tokens = np.zeros((height, count), np.float32), np.zeros((height, count), np.int64)
    shares = np.empty((height, len(logits)), np.float32)
    _rank(each, penalty, np.arange(max(height, len(penalty))), shares, chances, tokens)
    share = shares[:, 0] / len(logits)
    return Choices(chances * share[:, None], tokens, each[0, np.arange(height), wanted] * share)


@numba.njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def _rank(
    logits: np.ndarray,
    penalty: np.ndarray,
    numbers: np.ndarray,
    shares: np.ndarray,
    best: np.ndarray,
    tokens: np.ndarray,
) -> None:
    """The first network's logits become all networks' weights, on the scale of its `shares`."""
    networks, height, width = logits.shape
    for row in range(height):  # One at a time, so that it stays in the cache.
        for number in range(networks):
            _weigh(logits[number, row], width, shares[row, number:])
        for other in range(1, networks):
            ratio = shares[row, other] / shares[row, 0]
            for token in range(width):
                logits[0, row, token] += ratio * logits[other, row, token]
        merge_rows(logits[0, row : row + 1], penalty, numbers[row:], numbers, best, tokens)


def extend(
    table: np.ndarray, scores: np.ndarray, choices: Choices, end: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Fill each sentence's beam with its best ways to go on.

    A row of `choices` has one more token than a beam holds, and wants the token `end`. Gives the
    new table, and each of its rows' score, parent and last token.
    """
    most = choices.tokens.size
    after, parents, last = np.empty(most), np.empty(most, np.int64), np.empty(most, np.int64)
    count = _choose(table, scores, *choices, end, np.zeros(len(table), int), after, parents, last)
    children = table[parents[:count]]
    children[np.arange(count), PATH + children[:, LENGTH]] = last[:count]
    children[:, LENGTH] += 1
    return children, after[:count], parents[:count], last[:count]


@numba.njit(nogil=True, cache=True, _nrt=False)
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
