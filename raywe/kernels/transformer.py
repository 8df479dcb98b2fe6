"""A Transformer's layers as one call that frees the GIL, for translating on a CPU.

Rows are tokens, without padding. A row finds the keys and values that it may see through a list of
their places, so nothing is moved when a beam is reordered.
"""

from typing import NamedTuple

import numba
import numpy as np
from llvmlite.ir import Value

from raywe.kernels.products import PANEL, multiply
from raywe.kernels.simd import INT32, LANES, Emitter, generated
from raywe.kernels.softmax import softmax

_EPSILON = np.float32(1e-5)  # As in torch's LayerNorm.


class Block(NamedTuple):
    """One kind of residual block, in all layers: each array's first axis is the layer."""

    norm: np.ndarray
    """(layers, 2, dim): gains and biases."""
    first: np.ndarray
    """Packed: the scaled queries, or the widening."""
    keys_values: np.ndarray
    """Packed, and empty for a feed-forward block. Each head is filled up to whole vectors."""
    last: np.ndarray


class View(NamedTuple):
    """What each row attends to."""

    entries: np.ndarray
    """(layers, tokens, width): keys, and then values."""
    places: np.ndarray
    """int32 (rows, longest): tokens in `entries`."""
    counts: np.ndarray
    """int32 (rows,): how many of its places a row uses."""


@numba.njit(
    nogil=True, cache=True, fastmath={"reassoc", "contract"}, error_model="numpy", _nrt=False
)
def normalise(states: np.ndarray, norm: np.ndarray, out: np.ndarray) -> None:
    dim = norm.shape[1]
    for row in range(len(states)):
        mean = variance = np.float32(0)
        for column in range(dim):
            mean += states[row, column]
        mean /= np.float32(dim)
        for column in range(dim):
            variance += (states[row, column] - mean) * (states[row, column] - mean)
        scale = np.float32(1) / np.sqrt(variance / np.float32(dim) + _EPSILON)
        for column in range(dim):
            value = (states[row, column] - mean) * scale
            out[row, column] = value * norm[0, column] + norm[1, column]


@generated
def _match(
    e: Emitter,
    query: Value,
    size: Value,
    keys: Value,
    stride: Value,
    places: Value,
    count: Value,
    scores: Value,
) -> None:
    with e.loop(count) as number:
        key = e.at(keys, e.ir.mul(e.ir.sext(e.item(places, number), stride.type), stride))
        total = e.accumulator()
        with e.loop(size, LANES) as column:
            e.accumulate(total, e.load(query, column), e.load(key, column))
        (score,) = e.totals([e.ir.load(total)])
        e.ir.store(e.ir.extract_element(score, INT32(0)), e.at(scores, number))


@generated
def _mix(
    e: Emitter,
    out: Value,
    size: Value,
    values: Value,
    stride: Value,
    places: Value,
    count: Value,
    shares: Value,
) -> None:
    with e.loop(size, LANES) as column:
        total = e.accumulator()
        with e.loop(count) as number:
            value = e.at(values, e.ir.mul(e.ir.sext(e.item(places, number), stride.type), stride))
            e.accumulate(total, e.splat(e.item(shares, number)), e.load(value, column))
        e.store(e.ir.load(total), out, column)


@numba.njit(_nrt=False)
def _attend(rows: np.ndarray, width: int, view: View, layer: int, scores: np.ndarray) -> None:
    """Replace each row's queries, its first `width` values, by its mix of values."""
    entries, heads = view.entries[layer], len(scores)
    size, stride = width // heads, entries.shape[1]
    for row in range(len(rows)):
        places, count = view.places[row], view.counts[row]
        for head in range(heads):
            at = head * size
            _match(rows[row, at:], size, entries[0, at:], stride, places, count, scores[head])
        softmax(scores, np.int64(count))
        for head in range(heads):
            at = head * size
            _mix(
                rows[row, at:], size, entries[0, width + at :], stride, places, count, scores[head]
            )


@numba.njit(nogil=True, cache=True)
def run_layers(
    states: np.ndarray,
    blocks: tuple[Block, Block, Block],
    heads: int,
    own: View,
    start: int,
    source: View,
) -> None:
    """Take `states` through the self-attention, source attention and feed-forward `blocks`.

    Their keys and values are stored in `own` from `start` on. An encoder's second block has no
    layers. `states` is as wide as a whole number of panels.
    """
    height = len(states)
    normal = np.empty(states.shape, np.float32)
    inner = np.empty(
        (height, PANEL * max(blocks[0].first.shape[1], blocks[2].first.shape[1])), np.float32
    )
    scores = np.empty((heads, max(own.places.shape[1], source.places.shape[1])), np.float32)
    for layer in range(len(own.entries)):
        for kind in range(3):
            block = blocks[kind]
            if not len(block.norm):
                continue
            normalise(states, block.norm[layer], normal)
            multiply(normal, block.first[layer], inner, False)
            width = block.last.shape[2]
            if kind == 0:
                multiply(normal, block.keys_values[layer], own.entries[layer, start:], False)
            if kind < 2:
                _attend(inner, width, source if kind else own, layer, scores)
            else:
                for row in range(height):
                    for column in range(width):
                        inner[row, column] = max(inner[row, column], np.float32(0))
            multiply(inner, block.last[layer], states, True)
