"""Explicit SIMD for Numba: a thin layer over LLVM's vector instructions.

The compiler will not keep a tile of dot products in registers by itself. Here Python loops run
while the code is generated, and so unroll; `Emitter.loop` is a loop in the generated code.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils, types
from numba.extending import intrinsic

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)


def _features() -> list[str]:
    features = config.CPU_FEATURES
    return (binding.get_host_cpu_features().flatten() if features is None else features).split(",")


FEATURES = _features()
"""Those of the CPU that Numba compiles for, as LLVM names them."""
LANES = 16 if "+avx512f" in FEATURES else 8 if "+avx" in FEATURES else 4  # NEON and SSE.
"""float32 values in one of this CPU's vector registers."""
VECTOR = ir.VectorType(FLOAT, LANES)


class Emitter:
    """Emits operations on vectors of `LANES` floats."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.ir = builder

    def at(self, pointer: ir.Value, offset: ir.Value | int) -> ir.Value:
        return self.ir.gep(pointer, [INT64(offset) if isinstance(offset, int) else offset])

    def item(self, pointer: ir.Value, offset: ir.Value | int) -> ir.Value:
        return self.ir.load(self.at(pointer, offset))

    def load(self, pointer: ir.Value, offset: ir.Value | int) -> ir.Value:
        return self.ir.load(self._vector_at(pointer, offset), align=4)

    def store(self, value: ir.Value, pointer: ir.Value, offset: ir.Value | int) -> None:
        self.ir.store(value, self._vector_at(pointer, offset), align=4)

    def add_to(self, value: ir.Value, pointer: ir.Value, offset: ir.Value | int) -> None:
        self.store(self.ir.fadd(self.load(pointer, offset), value), pointer, offset)

    def constant(self, value: float | Sequence[float]) -> ir.Value:
        return ir.Constant(VECTOR, list(value) if isinstance(value, Sequence) else [value] * LANES)

    def splat(self, scalar: ir.Value) -> ir.Value:
        first = self.ir.insert_element(self.constant(0.0), scalar, INT32(0))
        return self.shuffle(first, first, [0] * LANES)

    def shuffle(self, left: ir.Value, right: ir.Value, lanes: Sequence[int]) -> ir.Value:
        return self.ir.shuffle_vector(left, right, ir.VectorType(INT32, LANES)(list(lanes)))

    def call(self, name: str, *args: ir.Value) -> ir.Value:
        """An elementwise LLVM intrinsic, such as fabs."""
        kind = ir.FunctionType(VECTOR, [VECTOR] * len(args))
        function = cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}.v{LANES}f32")
        return self.ir.call(function, args)

    def fma(self, x: ir.Value, y: ir.Value, addend: ir.Value) -> ir.Value:
        return self.call("fmuladd", x, y, addend)

    def accumulator(self) -> ir.Value:
        """A variable, set to zero here. LLVM moves it to a register."""
        variable = cgutils.alloca_once(self.ir, VECTOR)
        self.ir.store(self.constant(0.0), variable)
        return variable

    def accumulate(self, variable: ir.Value, x: ir.Value, y: ir.Value) -> None:
        self.ir.store(self.fma(x, y, self.ir.load(variable)), variable)

    def polynomial(self, x: ir.Value, coefficients: Sequence[float]) -> ir.Value:
        """Coefficients come lowest power first."""
        result = self.constant(float(coefficients[-1]))
        for coefficient in reversed(coefficients[:-1]):
            result = self.fma(result, x, self.constant(float(coefficient)))
        return result

    def totals(self, vectors: list[ir.Value]) -> list[ir.Value]:
        """The sum of each vector's lanes, packed in order into as few vectors as hold them."""
        evens, odds = range(0, 2 * LANES, 2), range(1, 2 * LANES, 2)
        for _ in range(LANES.bit_length() - 1):
            padded = [*vectors, self.constant(0.0)]
            vectors = [
                self.ir.fadd(self.shuffle(x, y, evens), self.shuffle(x, y, odds))
                for x, y in zip(padded[::2], padded[1::2], strict=False)
            ]
        return vectors

    @contextmanager
    def loop(self, stop: ir.Value, step: int = 1) -> Iterator[ir.Value]:
        with cgutils.for_range_slice(self.ir, INT64(0), stop, INT64(step)) as (index, _):
            yield index

    def _vector_at(self, pointer: ir.Value, offset: ir.Value | int) -> ir.Value:
        return self.ir.bitcast(self.at(pointer, offset), VECTOR.as_pointer())


def generated(emit: Callable[..., None]) -> Any:
    """Make `emit(emitter, *values)` a procedure for Numba code. Arrays arrive as pointers."""

    def typed(_context: Any, *kinds: Any) -> Any:
        def codegen(context: Any, builder: ir.IRBuilder, _signature: Any, args: Any) -> None:
            values = []
            for kind, value in zip(kinds, cgutils.unpack_tuple(builder, args[0]), strict=True):
                if isinstance(kind, types.Array):
                    value = context.make_array(kind)(context, builder, value).data
                elif isinstance(kind, types.Integer):
                    value = context.cast(builder, value, kind, types.int64)
                values.append(value)
            emit(Emitter(builder), *values)

        return types.void(types.StarArgTuple.from_types(kinds)), codegen

    typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
    return intrinsic(typed)
