"""One step of beam search: each hypothesis's likeliest next tokens, and the best of those."""

import numba
import numpy as np

from raywe.kernels.ranking import merge_rows
from raywe.kernels.softmax import softmax

SENTENCE, LIMIT, ROOM, LENGTH, PATH = range(5)
"""The columns of a table of hypotheses, in which a sentence's rows are together.

They hold the sentence's number, the most tokens that it may get, and the places in its beam that no
finished hypothesis has taken. Then come the hypothesis's length and its tokens.
"""


@numba.njit(nogil=True, cache=True)
def likeliest(
    logits: np.ndarray, size: int, banned: np.ndarray, count: int, end: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`chances`, `tokens` and `ending` for `extend`, by the mean of the networks' probabilities.

    `logits` is (networks, rows, at least `size` tokens), and is overwritten.
    """
    networks, height, width = logits.shape
    penalty, labels, slots = np.zeros(width, np.float32), np.arange(width), np.arange(height)
    penalty[size:] = np.inf
    for token in banned:
        penalty[token] = np.inf
    chances, tokens = np.zeros((height, count), np.float32), np.zeros((height, count), np.int64)
    ending = np.empty(height, np.float32)
    for row in range(height):  # One at a time, so that it stays in the cache.
        total = logits[0, row : row + 1]
        softmax(total, size)
        for other in range(1, networks):
            softmax(logits[other, row : row + 1], size)
            for token in range(size):
                total[0, token] += logits[other, row, token]
        merge_rows(total, penalty, slots[row:], labels, chances, tokens)
        for rank in range(count):
            chances[row, rank] /= networks
        ending[row] = total[0, end] / networks
    return chances, tokens, ending


@numba.njit(cache=True)
def extend(
    table: np.ndarray,
    scores: np.ndarray,
    chances: np.ndarray,
    tokens: np.ndarray,
    ending: np.ndarray,
    end: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Fill each sentence's beam with its best ways to go on.

    A row of `chances` has the probabilities of its `tokens`, the highest first, and one more than a
    beam holds. `ending` is the probability of the token `end`.

    Gives the new table, and each row's score, parent and last token. Last comes the number of rows
    that go on: those after them have ended.
    """
    most = len(table) * chances.shape[1]
    after, parents, last = np.empty(most), np.empty(most, np.int64), np.empty(most, np.int64)
    rooms, ranks = np.empty(len(table), np.int32), np.zeros(len(table), np.int64)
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
                score = scores[row] + np.log(np.float64(chance))
                if score > best:
                    best, parent = score, row
            if parent < 0:
                break
            after[count], parents[count] = best, parent
            last[count] = end if must_end else tokens[parent, ranks[parent]]
            room -= last[count] == end
            ranks[parent] += 1
            count += 1
        rooms[first:stop], first = room, stop

    going = np.flatnonzero(last[:count] != end)
    order = np.concatenate((going, np.flatnonzero(last[:count] == end)))
    after, parents, last = after[order], parents[order], last[order]
    return _children(table, parents, last, rooms), after, parents, last, len(going)


@numba.njit(inline="always")
def _children(
    table: np.ndarray, parents: np.ndarray, tokens: np.ndarray, rooms: np.ndarray
) -> np.ndarray:
    children = np.empty((len(parents), table.shape[1]), table.dtype)
    for row, parent in enumerate(parents):
        length = table[parent, LENGTH]
        for column in range(PATH + length):
            children[row, column] = table[parent, column]
        children[row, ROOM], children[row, LENGTH] = rooms[parent], length + 1
        children[row, PATH + length] = tokens[row]
    return children
