"""Matrix products with weights that are laid out once, for the few rows of a decoding step.

A library would lay them out again in every call, and choose another kernel for every height. Here
a row's sums are always taken in the same order, so its result does not depend on the other rows.

Both factors are rows of 32-bit words: float32 values, or else int32 words that each hold two 16-bit
integers, with the row's float32 scale as its last word. Such a row is scaled to a length of
`_LENGTH`, so that no sum of products can overflow. It keeps about 13 bits where bfloat16 keeps 8,
and with VNNI, an instruction multiplies twice as many values as in float32.
"""

import math
from collections.abc import Callable, Iterator

import numba
import numpy as np
from llvmlite import binding, ir
from llvmlite.ir import Value
from numba.core.cgutils import get_or_insert_function

from raywe.kernels.simd import FLOAT, INT32, INT64, LANES, VECTOR, Emitter, generated
from raywe.kernels.softmax import ROUNDER, WORDS, across

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
HAS_INT16 = ("+avx512vnni" if LANES == 16 else "+avxvnni") in _FEATURES.split(",")

_HEIGHT, _VECTORS = 6, 4 if LANES == 16 else 2
"""A tile of sums that leaves a few of AVX-512's 32 registers free, or of AVX2's 16."""
PANEL = _VECTORS * LANES
_ROWS_AT_ONCE = 32 * _HEIGHT
_LENGTH = 32_767


def aligned(shape: tuple[int, ...], dtype: np.typing.DTypeLike = np.float32) -> np.ndarray:
    """Empty words that start on a cache line: a load across two lines takes twice as long."""
    room = np.empty((size := math.prod(shape)) + LANES, dtype)
    start = -room.ctypes.data // 4 % LANES
    return room[start : start + size].reshape(shape)


def pack(weight: np.ndarray, in_int16: bool) -> np.ndarray:
    """(matrices, outputs, inputs) as (matrices, panels, words, PANEL).

    Zeros fill the last panel, and the inputs up to whole vectors.
    """
    matrices, outputs, inputs = weight.shape
    height, width = outputs + -outputs % PANEL, inputs + -inputs % LANES
    if width > inputs:
        weight = np.pad(weight, [(0, 0), (0, 0), (0, width - inputs)])
    depth, dtype = (width // 2 + 1, np.int32) if in_int16 else (width, np.float32)
    words = np.zeros((matrices, height, depth), dtype)
    for matrix, out in zip(weight, words, strict=True):
        _to_words(np.ascontiguousarray(matrix), out, depth)
    packed = aligned((matrices, height // PANEL, depth, PANEL), dtype)
    packed[...] = words.reshape(matrices, height // PANEL, PANEL, depth).swapaxes(2, 3)
    return packed


@generated
def _encode(e: Emitter, row: Value, words: Value, depth: Value) -> None:
    if not _holds_int16(e, words):
        with e.loop(depth, LANES) as at:
            e.store(e.load(row, at), words, at)
        return
    pairs = e.ir.sub(depth, INT64(1))
    size, squares = e.ir.add(pairs, pairs), e.accumulator()
    e.ir.store(e.constant(1e-30), squares)  # A row can be all zeros.
    with e.loop(size, LANES) as at:
        e.accumulate(squares, e.load(row, at), e.load(row, at))
    length = e.call("sqrt", across(e, e.ir.fadd, e.ir.load(squares), INT64(1)))
    factor, halves = e.ir.fdiv(e.constant(_LENGTH), length), ir.VectorType(ir.IntType(16), LANES)
    with e.loop(size, LANES) as at:
        rounded = e.ir.bitcast(e.fma(e.load(row, at), factor, e.constant(ROUNDER)), WORDS)
        place = e.ir.bitcast(e.at(words, e.ir.lshr(at, INT64(1))), halves.as_pointer())
        e.ir.store(e.ir.trunc(rounded, halves), place, align=4)
    scale = e.ir.fmul(e.ir.extract_element(length, INT32(0)), FLOAT(1 / _LENGTH))
    e.ir.store(e.ir.bitcast(scale, INT32), e.at(words, pairs))


def _holds_int16(e: Emitter, words: Value) -> bool:
    return bool(e.item(words, 0).type == INT32)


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
    in_int16 = _holds_int16(e, panel)
    rows, panel = (e.ir.bitcast(words, FLOAT.as_pointer()) for words in (rows, panel))
    for count in range(1, _HEIGHT + 1):
        with e.ir.if_then(e.ir.icmp_signed("==", height, INT64(count))):
            inputs = [e.at(rows, e.ir.mul(INT64(i), stride)) for i in range(count)]
            sums = (_int16_sums if in_int16 else _sums)(e, inputs, panel, depth)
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


def _int16_sums(e: Emitter, inputs: list[Value], panel: Value, depth: Value) -> list[Value]:
    pairs = e.ir.sub(depth, INT64(1))
    sums = _sums(e, inputs, panel, pairs, _add_pairs)
    return [
        e.ir.fmul(e.ir.sitofp(e.ir.bitcast(total, WORDS), VECTOR), e.ir.fmul(*scales))
        for total, scales in zip(sums, _factors(e, inputs, panel, pairs), strict=True)
    ]


def _add_pairs(e: Emitter, x: Value, y: Value, addend: Value) -> Value:
    """Like `fma`, for words that are integers."""
    name, kind = f"llvm.x86.avx512.vpdpwssd.{32 * LANES}", ir.FunctionType(WORDS, [WORDS] * 3)
    words = [e.ir.bitcast(one, WORDS) for one in (addend, x, y)]
    return e.ir.bitcast(e.ir.call(get_or_insert_function(e.ir.module, kind, name), words), VECTOR)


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
