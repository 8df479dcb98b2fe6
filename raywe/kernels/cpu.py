"""word2vec and fastText on one thread: skip-gram or CBOW, sampled or hierarchical outputs.

All of a window's words share its targets, so one step is three small matrix products.
"""

from typing import NamedTuple

import numba
import numpy as np

from raywe.kernels.rows import GROUP, gather_mean, logistic_step, prefetch, scatter_change
from raywe.kernels.simd import LANES
from raywe.kernels.wiring import Wiring


class View(NamedTuple):
    """Where one thread finds the model's rows in a flat table."""

    slots: np.ndarray
    """int32: each model row's place in the table."""
    width: int
    hot: int
    """Places below this are the busiest rows. The thread uses its own copies of them..."""
    copies: int
    """...which start at this place."""
    scratch: int
    """The first of the thread's `scratch_rows`."""


def scratch_rows(window: int) -> int:
    """A sink for padding, CBOW's mean, and a ring of composed words; the means take two each."""
    return 3 + 2 * (2 * window + 1)


@numba.njit(inline="always")
def _advance(state: np.uint64) -> np.uint64:
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)  # Knuth's LCG.


@numba.njit(inline="always")
def _below(state: np.uint64, limit: int) -> np.uint64:
    return (state >> np.uint64(32)) * np.uint64(limit) >> np.uint64(32)


@numba.njit(inline="always")
def _offset(view: View, row: int) -> np.int64:
    slot = np.int64(view.slots[np.uint64(row)])
    return (slot + view.copies * (slot < view.hot)) * view.width


@numba.njit(nogil=True, cache=True)
def subsample(
    ids: np.ndarray, offsets: np.ndarray, keep: np.ndarray, state: np.uint64
) -> tuple[np.ndarray, np.ndarray]:
    """The words of the sentences in `offsets` that survive, with new offsets."""
    kept, bounds = np.empty(offsets[-1] - offsets[0], np.int32), np.zeros(len(offsets), np.int64)
    length = np.uint64(0)
    for sentence in range(len(offsets) - 1):
        for word in ids[offsets[sentence] : offsets[sentence + 1]]:
            state = _advance(state)
            kept[length] = word
            length += np.uint64(keep[np.uint64(word)] >= state >> np.uint64(32))
        bounds[sentence + 1] = length
    return kept[:length], bounds


@numba.njit(inline="always")
def _list_parts(wiring: Wiring, view: View, word: int, parts: np.ndarray) -> int:
    start, stop = wiring.part_offsets[word], wiring.part_offsets[word + 1]
    for k in range(stop - start):
        parts[k] = _offset(view, wiring.parts[start + k])
    return stop - start


@numba.njit(nogil=True, cache=True, error_model="numpy", _nrt=False)
def _train(
    table: np.ndarray,
    view: View,
    wiring: Wiring,
    words: np.ndarray,
    bounds: np.ndarray,
    noise: np.ndarray,
    rates: tuple[float, float],
    state: np.uint64,
    rows: np.ndarray,
    floats: np.ndarray,
) -> tuple[float, int]:
    inputs, parts, mean, targets, upcoming = rows[0], rows[1], rows[2], rows[3], rows[4]
    signs, upcoming_signs, losses, steps = floats[0], floats[1], floats[2], floats[3]
    paces, upcoming_paces, input_paces = floats[4], floats[5], floats[6]
    width, window, length = view.width, wiring.window, len(words)
    sink, ring, ring_size = view.scratch * width, (view.scratch + 3) * width, 2 * window + 1
    composed, mean[0] = len(wiring.parts) > 0, sink + width
    loss, examples, sentence, upcoming_count = 0.0, 0, 0, 0

    for i in range(-window - 1, length + window + 1):
        # A word with n-grams is composed as it enters the widest window, and what it has learnt
        # goes back to its parts as it leaves: once for each word, not once for each pair.
        if composed and i > window:
            n = _list_parts(wiring, view, words[i - window - 1], parts)
            scatter_change(table, width, parts, n, ring + (i + window) % ring_size * 2 * width)
        if composed and 0 <= i + window < length:
            n = _list_parts(wiring, view, words[i + window], parts)
            gather_mean(table, width, parts, n, ring + (i + window) % ring_size * 2 * width)
        if i + window + 1 < length:
            prefetch(table, width, _offset(view, words[i + window + 1]))

        # Targets are listed one word early, so that their rows arrive in time.
        targets, upcoming, signs, upcoming_signs = upcoming, targets, upcoming_signs, signs
        paces, upcoming_paces, count = upcoming_paces, paces, upcoming_count
        if 0 <= i + 1 < length:
            word = words[i + 1]
            if len(wiring.paths):
                start = wiring.path_offsets[word]
                upcoming_count = wiring.path_offsets[word + 1] - start
                for k in range(upcoming_count):
                    upcoming[k] = wiring.paths[start + k]
                    upcoming_signs[k] = wiring.path_signs[start + k]
            else:
                upcoming_count = 1 + wiring.negative
                upcoming[0], upcoming_signs[0] = word, 1
                for k in range(1, upcoming_count):
                    state = _advance(state)
                    upcoming[k] = noise[_below(state, len(noise))]
                    upcoming_signs[k] = -np.float32(upcoming[k] != word)
            for k in range(upcoming_count):
                row = wiring.outputs + upcoming[k]
                upcoming[k], upcoming_paces[k] = _offset(view, row), wiring.paces[np.uint64(row)]
            for k in range(max(0, upcoming_count - GROUP), upcoming_count):
                prefetch(table, width, upcoming[k])
            for k in range(upcoming_count, upcoming_count + GROUP - 1):
                upcoming[k], upcoming_signs[k] = sink, 0
        if not 0 <= i < length:
            continue

        while bounds[sentence + 1] <= i:
            sentence += 1
        state = _advance(state)
        reach = 1 + np.int64(_below(state, window))
        first = max(bounds[sentence], i - reach)
        n = min(bounds[sentence + 1] - 1, i + reach) - first
        if n == 0:
            continue
        for k in range(n):
            j = first + k + (first + k >= i)
            inputs[k] = ring + j % ring_size * 2 * width if composed else _offset(view, words[j])
            input_paces[k] = wiring.paces[np.uint64(words[j])]

        rate = np.float32(rates[0] + (rates[1] - rates[0]) * i / length)
        if wiring.cbow:
            gather_mean(table, width, inputs, n, mean[0])
        sources, height = (mean, 1) if wiring.cbow else (inputs, n)
        for group in range(0, count, GROUP):
            logistic_step(
                table, width, sources, input_paces, height, targets, signs, paces, group, rate,
                steps, losses,
            )  # fmt: skip
        if wiring.cbow:
            scatter_change(table, width, inputs, n, mean[0])
        examples += height
        if i % 256 == 0:  # float32 lanes would lose small terms in a long sum.
            loss += _drain(losses)
    return loss + _drain(losses), examples


@numba.njit(inline="always")
def _drain(losses: np.ndarray) -> float:
    total = 0.0
    for lane in range(LANES):
        total += losses[lane]
        losses[lane] = 0
    return total


def train(
    table: np.ndarray,
    view: View,
    wiring: Wiring,
    ids: np.ndarray,
    offsets: np.ndarray,
    noise: np.ndarray,
    rates: tuple[float, float],
    seed: np.random.SeedSequence,
) -> tuple[float, int]:
    """One pass over the sentences in `offsets`; returns the summed loss and the examples in it.

    Negatives are drawn uniformly from `noise`. The rate goes linearly from one of `rates` to the
    other. Threads may share `table`: their races on all but the hot rows are rare, and tolerated.
    """
    thinning, drawing = seed.generate_state(2, np.uint64)
    words, bounds = subsample(ids, offsets, wiring.keep, thinning)
    room = GROUP * (2 * wiring.window + wiring.most_rows) + 2 * LANES
    rows, floats = np.zeros((5, room), np.int64), np.zeros((7, room), np.float32)
    return _train(table.ravel(), view, wiring, words, bounds, noise, rates, drawing, rows, floats)
