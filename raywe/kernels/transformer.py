"""A Transformer's layers as one call that frees the GIL, for translating on a CPU.

Rows are tokens, without padding. A row finds the keys and values that it may see through a list of
their places, so nothing is moved when a beam is reordered.
"""

import math
from typing import NamedTuple

import numba
import numpy as np
from llvmlite.ir import Value

from raywe.kernels.products import PANEL, aligned, multiply
from raywe.kernels.simd import INT64, LANES, Emitter, generated
from raywe.kernels.softmax import across, exponentiate

_EPSILON = np.float32(1e-5)  # As in torch's LayerNorm.
_PUT, _ADD = np.False_, np.True_  # Numba would compile a callee again for each of Python's.


class Heads(NamedTuple):
    """How queries, keys and values are laid out: in `groups` of `span` values, whole vectors.

    A group's heads take turns, value by value. A lane is then of one head in all of the group's
    vectors, and one pass over them does the work of all these heads.
    """

    groups: int
    span: int
    together: int
    """The heads in a group: a power of two."""


class Block(NamedTuple):
    """One kind of residual block, in all layers: each array's first axis is the layer."""

    norm: np.ndarray
    """(layers, 2, dim): gains and biases."""
    first: np.ndarray
    """Packed: the scaled queries, or the widening."""
    keys_values: np.ndarray
    """Packed, and empty for a feed-forward block."""
    last: np.ndarray


class Stack(NamedTuple):
    """An encoder or a decoder."""

    table: np.ndarray
    """(tokens, dim): the embeddings."""
    blocks: tuple[Block, Block, Block]
    """Self-attention, source attention and feed-forward. An encoder's second has no layers."""
    heads: Heads
    norm: np.ndarray
    """(2, dim): after the last layer."""
    outputs: np.ndarray
    """Packed. One for a decoder's logits; an encoder has each decoder layer's keys and values."""


SOURCE, COUNT, PLACES = range(3)
"""The columns of `sights`, an int32 table of what each row attends to.

From `PLACES` on, it lists `COUNT` places in `entries`. The first `SOURCE` of them are the source's.
"""


@numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", _nrt=False)
def _normalise(states: np.ndarray, norm: np.ndarray, out: np.ndarray) -> None:
    dim = norm.shape[1]
    for row in range(len(states)):
        mean = variance = np.float32(0)
        for column in range(dim):
            mean += states[row, column]
        mean /= np.float32(dim)
        for column in range(dim):
            variance += (states[row, column] - mean) * (states[row, column] - mean)
        scale = np.float32(1) / math.sqrt(variance / np.float32(dim) + _EPSILON)
        for column in range(dim):
            value = (states[row, column] - mean) * scale
            out[row, column] = value * norm[0, column] + norm[1, column]


@generated
def _attend_group(
    e: Emitter,
    query: Value,
    span: Value,
    together: Value,
    keys: Value,
    values: Value,
    stride: Value,
    places: Value,
    count: Value,
    scores: Value,
) -> None:
    def entry(table: Value, number: Value) -> Value:
        return e.at(table, e.ir.mul(e.ir.sext(e.item(places, number), INT64), stride))

    with e.loop(count) as number:
        key, total = entry(keys, number), e.accumulator()
        with e.loop(span, LANES) as column:
            e.accumulate(total, e.load(query, column), e.load(key, column))
        score = across(e, e.ir.fadd, e.ir.load(total), together)
        e.store(score, scores, e.ir.mul(number, INT64(LANES)))
    share = exponentiate(e, scores, e.ir.mul(count, INT64(LANES)), INT64(LANES))
    with e.loop(span, LANES) as column:
        total = e.accumulator()
        with e.loop(count) as number:
            weight = e.load(scores, e.ir.mul(number, INT64(LANES)))
            e.accumulate(total, weight, e.load(entry(values, number), column))
        e.store(e.ir.fmul(e.ir.load(total), share), query, column)


@numba.njit(_nrt=False)
def _attend(
    rows: np.ndarray,
    heads: Heads,
    entries: np.ndarray,
    sights: np.ndarray,
    at_source: bool,
    scores: np.ndarray,
) -> None:
    """Replace each row's queries by its mix of values."""
    groups, span, together = heads
    for row in range(len(rows)):
        first = 0 if at_source else sights[row, SOURCE]
        count = sights[row, SOURCE if at_source else COUNT] - first
        places, stride = sights[row, PLACES + first :], entries.shape[1]
        for at in range(0, groups * span, span):
            query, keys, values = rows[row, at:], entries[0, at:], entries[0, groups * span + at :]
            _attend_group(query, span, together, keys, values, stride, places, count, scores)


@numba.njit(_nrt=False)
def _embed(
    table: np.ndarray,
    tokens: np.ndarray,
    codes: np.ndarray,
    sights: np.ndarray,
    start: int,
    states: np.ndarray,
) -> None:
    dim = table.shape[1]
    scale = np.float32(math.sqrt(dim))
    for row in range(len(tokens)):
        if not sights[row, SOURCE]:  # A source's places are consecutive.
            position = start + row - sights[row, PLACES]
        else:
            position = sights[row, COUNT] - sights[row, SOURCE]
            sights[row, PLACES + sights[row, COUNT]] = start + row
            sights[row, COUNT] += 1
        for column in range(dim):
            states[row, column] = table[tokens[row], column] * scale + codes[position, column]


def make_room(stack: Stack, height: int) -> tuple[np.ndarray, ...]:
    """For `transform` to work in, with up to `height` tokens or places in sight, call after call.

    Allocations are slow to compile, and in Python they hold the GIL.
    """
    own, _, feed_forward = stack.blocks
    dim, inner = (PANEL * block.shape[1] for block in (own.last, feed_forward.first))
    inner = max(inner, PANEL * own.first.shape[1])
    states, normal = aligned((height, dim)), aligned((height, dim))
    states.fill(0)  # Their padding stays zero.
    normal.fill(0)
    words, scores = aligned((height, inner)).view(own.last.dtype), aligned((height, LANES))
    return states, normal, aligned((height, inner)), words, scores


@numba.njit(nogil=True, cache=True, _nrt=False)
def transform(
    stack: Stack,
    tokens: np.ndarray,
    codes: np.ndarray,
    sights: np.ndarray,
    entries: np.ndarray,
    start: int,
    out: np.ndarray,
    out_start: int,
    room: tuple[np.ndarray, ...],
) -> None:
    """Take `tokens` through the stack, and put each of its outputs in `out`, from `out_start` on.

    `entries` is (layers, places, width): keys, and then values. The tokens' own go there from
    `start` on. A row without a source is an encoder's, and sees its whole sentence. Any other is a
    decoder's, and its new place is added to its `sights`. `codes` are those of the positions.
    """
    height = len(tokens)
    states, normal, inner = room[0][:height], room[1][:height], room[2][:height]
    words, scores = room[3][:height], room[4]
    _embed(stack.table, tokens, codes, sights, start, states)
    for layer in range(len(entries)):
        for kind in range(3):
            block = stack.blocks[kind]
            if not len(block.norm):
                continue
            _normalise(states, block.norm[layer], normal)
            multiply(normal, block.first[layer], inner, _PUT, words)
            if kind == 0:
                multiply(normal, block.keys_values[layer], entries[layer, start:], _PUT, words)
            if kind < 2:
                _attend(inner, stack.heads, entries[layer], sights, kind == 1, scores)
            else:
                for row in range(len(tokens)):
                    for column in range(PANEL * block.first.shape[1]):
                        inner[row, column] = max(inner[row, column], np.float32(0))
            multiply(inner, block.last[layer], states, _ADD, words)
    _normalise(states, stack.norm, normal)
    for number in range(len(out)):
        multiply(normal, stack.outputs[number], out[number, out_start:], _PUT, words)
