"""Matrix products with weights that are laid out once, for the few rows of a decoding step.

A library would lay them out again in every call, and choose another kernel for every height. Here
a row's sums are always taken in the same order, so its result does not depend on the other rows.
"""

import math

import numba
import numpy as np
from llvmlite.ir import Value

from raywe.kernels.simd import INT64, LANES, Emitter, generated

_HEIGHT, _VECTORS = 6, 4 if LANES == 16 else 2
"""A tile of sums that leaves a few of AVX-512's 32 registers free, or of AVX2's 16."""
PANEL = _VECTORS * LANES
_ROWS_AT_ONCE = 32 * _HEIGHT


def aligned(shape: tuple[int, ...]) -> np.ndarray:
    """An empty float32 array that starts on a cache line: a load across two takes twice as long."""
    room = np.empty((size := math.prod(shape)) + LANES, np.float32)
    start = -room.ctypes.data // 4 % LANES
    return room[start : start + size].reshape(shape)


def pack(weight: np.ndarray) -> np.ndarray:
    """(..., outputs, inputs) as (..., panels, inputs, PANEL). Zeros fill the last panel."""
    *stack, outputs, inputs = weight.shape
    filled = np.pad(weight, [(0, 0)] * len(stack) + [(0, -outputs % PANEL), (0, 0)])
    panels = filled.reshape(*stack, filled.shape[-2] // PANEL, PANEL, inputs).swapaxes(-1, -2)
    packed = aligned(panels.shape)
    packed[...] = panels
    return packed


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
    for count in range(1, _HEIGHT + 1):
        with e.ir.if_then(e.ir.icmp_signed("==", height, INT64(count))):
            inputs = [e.at(rows, e.ir.mul(INT64(i), stride)) for i in range(count)]
            outputs = [e.at(out, e.ir.mul(INT64(i), out_stride)) for i in range(count)]
            _sum(e, inputs, panel, depth, outputs, adds)


def _sum(
    e: Emitter, inputs: list[Value], panel: Value, depth: Value, outputs: list[Value], adds: Value
) -> None:
    sums = {(i, v): e.accumulator() for i in range(len(inputs)) for v in range(_VECTORS)}
    with e.ir.if_then(adds):
        for (i, v), total in sums.items():
            e.ir.store(e.load(outputs[i], v * LANES), total)
    with e.loop(depth) as k:
        line = e.at(panel, e.ir.mul(k, INT64(PANEL)))
        weights = [e.load(line, v * LANES) for v in range(_VECTORS)]
        for i, row in enumerate(inputs):
            value = e.splat(e.item(row, k))
            for v, weight in enumerate(weights):
                e.accumulate(sums[i, v], value, weight)
    for (i, v), total in sums.items():
        e.store(e.ir.load(total), outputs[i], v * LANES)


@numba.njit(nogil=True, cache=True, _nrt=False)
def multiply(rows: np.ndarray, packed: np.ndarray, out: np.ndarray, adds: bool) -> None:
    """Put `rows @ weight.T` in `out`, or add it. `out` is as wide as all the panels, or wider."""
    height, stride = rows.shape
    panels, depth, _ = packed.shape
    for first in range(0, height, _ROWS_AT_ONCE):
        for panel in range(panels):
            for row in range(first, min(first + _ROWS_AT_ONCE, height), _HEIGHT):
                count, corner = min(height - row, _HEIGHT), out[row, panel * PANEL :]
                _tile(rows[row], stride, count, packed[panel], depth, corner, out.shape[1], adds)
