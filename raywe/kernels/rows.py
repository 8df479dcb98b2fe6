"""Vectorised operations on the rows of one flat float32 table.

A row is named by the offset of its first value, and `width` is a multiple of `LANES`.
"""

import math

import numpy as np
from llvmlite import ir
from llvmlite.ir import Value
from numba.core import cgutils
from numpy.polynomial import Chebyshev, Polynomial

from raywe.kernels.simd import FLOAT, INT32, INT64, LANES, VECTOR, Emitter, generated

GROUP = 6
"""Targets scored at once. With two inputs, that is 12 sums: as many as AVX2's registers hold."""
CACHE_LINE = 16


def _fit(function: np.ufunc, degree: int) -> list[float]:
    return list(Chebyshev.interpolate(function, degree, [0, 1]).convert(kind=Polynomial).coef)


_EXP2, _LOG1P = _fit(np.exp2, 4), _fit(np.log1p, 5)  # On [0, 1], both within 2e-5.


@generated
def logistic_step(
    e: Emitter,
    table: Value,
    width: Value,
    inputs: Value,
    input_paces: Value,
    count: Value,
    targets: Value,
    signs: Value,
    paces: Value,
    first: Value,
    rate: Value,
    steps: Value,
    losses: Value,
) -> None:
    """One gradient step on the sum of -log sigmoid(sign * input . target).

    The sum runs over `count` inputs and the `GROUP` targets from `first` on; a sign of 0 leaves a
    target out. A row's own rate is `rate` times its pace. `steps` is scratch space, and the loss
    is added to the lanes of `losses`.
    """
    rows = [e.at(table, e.item(e.at(targets, first), k)) for k in range(GROUP)]
    padded = ir.VectorType(FLOAT, 8)
    group_signs = e.ir.load(e.ir.bitcast(e.at(signs, first), padded.as_pointer()), align=4)

    def score(start: Value, height: int) -> None:
        tile = [e.at(table, e.item(e.at(inputs, start), i)) for i in range(height)]
        for part, dots in enumerate(_dot_products(e, tile, rows, width)):
            cells = range(part * LANES, (part + 1) * LANES)
            lanes = [cell % GROUP if cell < height * GROUP else 8 for cell in cells]
            sign = e.shuffle(group_signs, padded([0.0] * 8), lanes)
            error, loss = _logistic(e, e.ir.fmul(dots, sign))
            step = e.ir.fmul(error, e.ir.fmul(sign, e.splat(rate)))
            e.store(step, e.at(steps, e.ir.mul(start, INT64(GROUP))), part * LANES)
            e.store(e.fma(loss, e.call("fabs", sign), e.load(losses, 0)), losses, 0)

    paired = e.ir.and_(count, INT64(-2))
    with e.loop(paired, 2) as start:
        score(start, 2)
    with e.ir.if_then(e.ir.icmp_signed("!=", paired, count)):
        score(paired, 1)
    _apply_steps(e, table, width, inputs, input_paces, count, rows, e.at(paces, first), steps)


def _dot_products(e: Emitter, left: list[Value], right: list[Value], width: Value) -> list[Value]:
    sums = [[e.accumulator() for _ in right] for _ in left]
    with e.loop(width, LANES) as column:
        xs = [e.load(row, column) for row in left]
        for k, row in enumerate(right):
            y = e.load(row, column)
            for x, line in zip(xs, sums, strict=True):
                e.accumulate(line[k], x, y)
    return e.totals([e.ir.load(total) for line in sums for total in line])


def _logistic(e: Emitter, margin: Value) -> tuple[Value, Value]:
    """sigmoid(-margin) and -log sigmoid(margin), both from exp(-|margin|)."""
    size = e.call("fabs", margin)
    # The cap keeps steps out of the slow denormal range, and turns a NaN into a number.
    capped = e.ir.select(e.ir.fcmp_ordered("<", size, e.constant(20.0)), size, e.constant(20.0))
    power = e.fma(capped, e.constant(-1 / math.log(2)), e.constant(127.0))  # With float32's bias.
    integers = ir.VectorType(INT32, LANES)
    whole = e.ir.fptosi(power, integers)
    fraction = e.polynomial(e.ir.fsub(power, e.ir.sitofp(whole, VECTOR)), _EXP2)
    small = e.ir.fmul(fraction, e.ir.bitcast(e.ir.shl(whole, integers([23] * LANES)), VECTOR))

    one, correct = e.constant(1.0), e.ir.fcmp_ordered(">", margin, e.constant(0.0))
    error = e.ir.fdiv(e.ir.select(correct, small, one), e.ir.fadd(one, small))
    return error, e.ir.fadd(
        e.polynomial(small, _LOG1P), e.ir.select(correct, e.constant(0.0), size)
    )


def _apply_steps(
    e: Emitter,
    table: Value,
    width: Value,
    inputs: Value,
    input_paces: Value,
    count: Value,
    targets: list[Value],
    paces: Value,
    steps: Value,
) -> None:
    """Update both sides in one pass. Changes are added, so a row that occurs twice gets both."""
    with e.loop(width, LANES) as column:
        values = [e.load(row, column) for row in targets]
        changes = [e.accumulator() for _ in targets]
        with e.loop(count) as i:
            row = e.at(table, e.item(inputs, i))
            line = e.at(steps, e.ir.mul(i, INT64(GROUP)))
            before, moved = e.load(row, column), e.constant(-0.0)  # LLVM drops an added -0.
            for k in range(GROUP):
                step = e.splat(e.item(line, k))
                moved = e.fma(step, values[k], moved)
                e.accumulate(changes[k], step, before)
            e.store(e.fma(moved, e.splat(e.item(input_paces, i)), before), row, column)
        for k, (row, change) in enumerate(zip(targets, changes, strict=True)):
            pace = e.splat(e.item(paces, k))
            e.store(e.fma(e.ir.load(change), pace, e.load(row, column)), row, column)


@generated
def gather_mean(
    e: Emitter, table: Value, width: Value, rows: Value, count: Value, mean: Value
) -> None:
    """Put the mean of `count` rows in row `mean`, and a copy for `scatter_change` in the next."""
    share = e.splat(e.ir.fdiv(FLOAT(1), e.ir.sitofp(count, FLOAT)))
    with e.loop(width, LANES) as column:
        total = e.accumulator()
        with e.loop(count) as i:
            e.accumulate(total, e.load(e.at(table, e.item(rows, i)), column), share)
        for row in (mean, e.ir.add(mean, width)):
            e.store(e.ir.load(total), e.at(table, row), column)


@generated
def scatter_change(
    e: Emitter, table: Value, width: Value, rows: Value, count: Value, mean: Value
) -> None:
    """Add to each row all that `mean` has changed since `gather_mean`, as word2vec does."""
    with e.loop(width, LANES) as column:
        after = e.at(table, mean)
        change = e.ir.fsub(e.load(after, column), e.load(e.at(after, width), column))
        with e.loop(count) as i:
            e.add_to(change, e.at(table, e.item(rows, i)), column)


@generated
def prefetch(e: Emitter, table: Value, width: Value, row: Value) -> None:
    """Start fetching a row that will soon be written."""
    with e.loop(width, CACHE_LINE) as column:
        address = e.ir.bitcast(e.at(e.at(table, row), column), cgutils.voidptr_t)
        args = [address, INT32(1), INT32(3), INT32(1)]
        kind = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
        e.ir.call(cgutils.get_or_insert_function(e.ir.module, kind, "llvm.prefetch.p0"), args)
