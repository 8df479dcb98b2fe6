"""Matrix products with weights that are laid out once, for the few rows of a decoding step.

A library would lay them out again in every call, and choose another kernel for every height. Here
a row's sums are always taken in the same order, so its result does not depend on the other rows.

Both factors are rows of 32-bit words, and their arrays' type says what a word holds. With VNNI, one
instruction multiplies all of a word's integers as fast as another does one float32.

float32  One value.
int16    Two. A row is scaled to a length of 32,767, so that no sum of products can overflow. It
         keeps about 13 bits, where bfloat16 keeps 8.
int8     Four. A row is scaled to a peak of 127. The instruction wants one factor unsigned, so
         inputs are raised by 128.

A row of integers ends with two more words: what corrects a weight's sums, and a float32 scale.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numba
import numpy as np
from llvmlite import ir
from llvmlite.ir import Value
from numba.core.cgutils import get_or_insert_function

from raywe.kernels.simd import FEATURES, FLOAT, INT32, INT64, LANES, VECTOR, Emitter, generated
from raywe.kernels.softmax import ROUNDER, WORDS, across, larger

HAS_VNNI = ("+avx512vnni" if LANES == 16 else "+avxvnni") in FEATURES

_HEIGHT, _VECTORS = 6, 4 if LANES == 16 else 2
"""A tile of sums that leaves a few of AVX-512's 32 registers free, or of AVX2's 16."""
PANEL = _VECTORS * LANES
_ROWS_AT_ONCE = 32 * _HEIGHT


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty float32 array that starts on a cache line: a load across two takes twice as long."""
    room = np.empty((size := math.prod(shape)) + LANES, np.float32)
    start = -room.ctypes.data // 4 % LANES
    return room[start : start + size].reshape(shape)


def pack(weight: np.ndarray, dtype: str) -> np.ndarray:
    """(matrices, outputs, inputs) as (matrices, panels, words, a word for each of PANEL outputs).

    Zeros fill the last panel, and the inputs up to whole vectors.
    """
    matrices, outputs, inputs = weight.shape
    height, width = outputs + -outputs % PANEL, inputs + -inputs % LANES
    if width > inputs:
        weight = np.pad(weight, [(0, 0), (0, 0), (0, width - inputs)])
    depth = width if dtype == "float32" else width * np.dtype(dtype).itemsize // 4 + 2
    words = np.zeros((matrices, height, depth), np.int32)
    for matrix, out in zip(weight, words.view(dtype), strict=True):
        _to_words(np.ascontiguousarray(matrix), out, depth)
    if dtype == "int8":
        values = words.view(np.int8)[..., :width]
        values ^= -128  # Weights are the signed factor.
        words[..., -2] = -128 * values.sum(2, np.int32)
    packed = aligned((matrices, height // PANEL, depth, PANEL)).view(np.int32)
    packed[...] = words.reshape(matrices, height // PANEL, PANEL, depth).swapaxes(2, 3)
    return packed.view(dtype)


def _bits(e: Emitter, words: Value) -> int:
    """Of each value in these words."""
    return getattr(e.item(words, 0).type, "width", 32)


@generated
def _encode(e: Emitter, row: Value, words: Value, depth: Value) -> None:
    if (bits := _bits(e, words)) == 32:
        with e.loop(depth, LANES) as at:
            e.store(e.load(row, at), words, at)
        return
    size = e.ir.mul(e.ir.sub(depth, INT64(2)), INT64(32 // bits))
    scale = e.ir.fmul(_extent(e, row, size, bits), e.constant(1 / (2 ** (bits - 1) - 1)))
    factor, offset = e.ir.fdiv(e.constant(1.0), scale), e.constant(ROUNDER + 128 * (bits == 8))
    narrow = ir.VectorType(ir.IntType(bits), LANES)
    with e.loop(size, LANES) as at:
        rounded = e.ir.trunc(e.ir.bitcast(e.fma(e.load(row, at), factor, offset), WORDS), narrow)
        e.ir.store(rounded, e.ir.bitcast(e.at(words, at), narrow.as_pointer()), align=4)
    last = e.at(e.ir.bitcast(words, FLOAT.as_pointer()), e.ir.sub(depth, INT64(1)))
    e.ir.store(e.ir.extract_element(scale, INT32(0)), last)


def _extent(e: Emitter, row: Value, size: Value, bits: int) -> Value:
    """In every lane, the row's length, or for 8 bits its peak."""
    combine, squares = partial(larger, e) if bits == 8 else e.ir.fadd, e.accumulator()
    e.ir.store(e.constant(1e-30), squares)  # A row can be all zeros.
    with e.loop(size, LANES) as at:
        values = e.load(row, at)
        e.ir.store(combine(e.ir.load(squares), e.ir.fmul(values, values)), squares)
    return e.call("sqrt", across(e, combine, e.ir.load(squares), INT64(1)))


@numba.njit(nogil=True, cache=True, _nrt=False)
def _to_words(rows: np.ndarray, words: np.ndarray, depth: int) -> None:
    for row in range(len(rows)):
        _encode(rows[row], words[row], depth)


@generated
def _tile(
    e: Emitter,
    rows: Value,
    stride: Value,
    height: Value,
    panel: Value,
    depth: Value,
    out: Value,
    out_stride: Value,
    adds: Value,
) -> None:
    """Each `height` has code of its own: a few rows would otherwise cost as much as a full tile."""
    bits = _bits(e, panel)
    starts = [e.at(rows, e.ir.mul(INT64(i), stride)) for i in range(_HEIGHT)]
    panel, *inputs = (e.ir.bitcast(words, FLOAT.as_pointer()) for words in (panel, *starts))
    add_up = _sums if bits == 32 else partial(_integer_sums, bits=bits)
    for count in range(1, _HEIGHT + 1):
        with e.ir.if_then(e.ir.icmp_signed("==", height, INT64(count))):
            sums = add_up(e, inputs[:count], panel, depth)
            places = [
                e.at(out, e.ir.add(e.ir.mul(INT64(i), out_stride), INT64(v * LANES)))
                for i in range(count)
                for v in range(_VECTORS)
            ]
            with e.ir.if_else(adds) as branches:
                for branch, write in zip(branches, (e.add_to, e.store), strict=True):
                    with branch:
                        for total, place in zip(sums, places, strict=True):
                            write(total, place, 0)


def _factors(e: Emitter, inputs: list[Value], panel: Value, k: Value) -> Iterator[list[Value]]:
    """For each of a tile's sums, the two vectors of word `k`."""
    line = e.at(panel, e.ir.mul(k, INT64(PANEL)))
    weights = [e.load(line, v * LANES) for v in range(_VECTORS)]
    for row in inputs:
        value = e.splat(e.item(row, k))
        yield from ([value, weight] for weight in weights)


def _sums(
    e: Emitter, inputs: list[Value], panel: Value, depth: Value, add: Callable = Emitter.fma
) -> list[Value]:
    sums = [e.accumulator() for _ in range(len(inputs) * _VECTORS)]
    with e.loop(depth) as k:
        for total, factors in zip(sums, _factors(e, inputs, panel, k), strict=True):
            e.ir.store(add(e, *factors, e.ir.load(total)), total)
    return [e.ir.load(total) for total in sums]


def _integer_sums(
    e: Emitter, inputs: list[Value], panel: Value, depth: Value, bits: int
) -> list[Value]:
    name = f"llvm.x86.avx512.vpdp{'busd' if bits == 8 else 'wssd'}.{32 * LANES}"
    instruction = get_or_insert_function(e.ir.module, ir.FunctionType(WORDS, [WORDS] * 3), name)

    def add(e: Emitter, x: Value, y: Value, addend: Value) -> Value:
        words = [e.ir.bitcast(one, WORDS) for one in (addend, x, y)]
        return e.ir.bitcast(e.ir.call(instruction, words), VECTOR)

    ends = [e.ir.sub(depth, INT64(back)) for back in (2, 1)]
    sums, scaled = _sums(e, inputs, panel, ends[0], add), []
    tails = (_factors(e, inputs, panel, k) for k in ends)
    for total, (_, correction), scales in zip(sums, *tails, strict=True):
        exact = e.ir.add(e.ir.bitcast(total, WORDS), e.ir.bitcast(correction, WORDS))
        scaled.append(e.ir.fmul(e.ir.sitofp(exact, VECTOR), e.ir.fmul(*scales)))
    return scaled


@numba.njit(_nrt=False)
def multiply(
    rows: np.ndarray, packed: np.ndarray, out: np.ndarray, adds: np.bool_, words: np.ndarray
) -> None:
    """Put `rows @ weight.T` in `out`, or add it. `out` is as wide as all the panels, or wider.

    Zeros fill `rows` up to whole vectors, as they do the weight. `words` is room for them, of
    `packed`'s type.
    """
    (height, stride), (panels, depth, _) = words.shape, packed.shape
    _to_words(rows, words, depth)
    for first in range(0, height, _ROWS_AT_ONCE):
        for panel in range(panels):
            for row in range(first, min(first + _ROWS_AT_ONCE, height), _HEIGHT):
                count, corner = min(height - row, _HEIGHT), out[row, panel * PANEL :]
                _tile(words[row], stride, count, packed[panel], depth, corner, out.shape[1], adds)
