"""Softmax on the calling thread alone. torch's would start a team of threads for each caller."""

import math
from collections.abc import Callable
from functools import partial

from llvmlite.ir import Value, VectorType

from raywe.kernels.simd import INT32, INT64, LANES, VECTOR, Emitter

FLOOR = -70.0
"""A logit further below the best counts as this far, which keeps clear of denormal numbers."""

WORDS = VectorType(INT32, LANES)
ROUNDER = 1.5 * 2**23
"""Added to a small float32, it rounds that to a whole number, which is then in the low bits."""

_SERIES = [1 / math.factorial(power) for power in range(7)]


def across(e: Emitter, combine: Callable[..., Value], vector: Value, sets: Value) -> Value:
    """In each lane, its whole set combined. Lane n is of set n modulo `sets`, a power of two."""
    for shift in (1 << power for power in range(LANES.bit_length() - 1)):
        both = combine(vector, e.shuffle(vector, vector, [n ^ shift for n in range(LANES)]))
        vector = e.ir.select(e.ir.icmp_signed("<=", sets, INT64(shift)), both, vector)
    return vector


def exponentiate(e: Emitter, values: Value, size: Value, sets: Value) -> Value:
    """Turn whole vectors of logits into weights, and give what makes probabilities of those.

    Each set of lanes, as in `across`, has a softmax of its own.
    """
    peak, total = e.accumulator(), e.accumulator()
    e.ir.store(e.load(values, 0), peak)
    with e.loop(size, LANES) as at:
        e.ir.store(larger(e, e.ir.load(peak), e.load(values, at)), peak)
    best = across(e, partial(larger, e), e.ir.load(peak), sets)
    with e.loop(size, LANES) as at:
        weights = _exp(e, larger(e, e.ir.fsub(e.load(values, at), best), e.constant(FLOOR)))
        e.store(weights, values, at)
        e.ir.store(e.ir.fadd(e.ir.load(total), weights), total)
    return e.ir.fdiv(e.constant(1.0), across(e, e.ir.fadd, e.ir.load(total), sets))


def larger(e: Emitter, x: Value, y: Value) -> Value:
    return e.ir.select(e.ir.fcmp_ordered(">", x, y), x, y)


def _exp(e: Emitter, x: Value) -> Value:
    """A power of two, whose bits are put together here, times a series for the rest."""
    offset = e.constant(ROUNDER + 127)  # With the bias of a float32's exponent.
    exponent = e.fma(x, e.constant(1 / math.log(2)), offset)
    rest = e.fma(e.ir.fsub(exponent, offset), e.constant(-math.log(2)), x)
    power = e.ir.shl(e.ir.bitcast(exponent, WORDS), WORDS([23] * LANES))
    return e.ir.fmul(e.polynomial(rest, _SERIES), e.ir.bitcast(power, VECTOR))
