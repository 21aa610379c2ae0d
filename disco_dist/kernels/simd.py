"""A SIMD vector of float64 for Numba kernels, so that one instruction stream serves WIDTH points.

LLVM splits the vector into whatever registers the CPU has. A comparison gives an integer with a bit per lane.
"""

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from disco_dist.arrays import Floats
from disco_dist.kernels.jit import inlined
from disco_dist.kernels.norms import Norm

WIDTH = 16  # wider vectors spill out of AVX2's registers

Lanes = Any  # exists only inside kernels

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.IntType(WIDTH)
_FLAGS = ir.VectorType(ir.IntType(1), WIDTH)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, _VECTOR)


register_model(_LanesType)(_LanesModel)
_LANES = _LanesType()


def as_intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(definition))


def _as_vector(context: Any, builder: Any, value: Any, value_type: Any) -> Any:
    if value_type == _LANES:
        return value
    scalar = context.cast(builder, value, value_type, types.float64)
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def align_stack(builder: Any) -> None:
    builder.function.attributes.alignstack = 64  # or a spilled vector may lie across two pages, which costs a third
    builder.function.attributes.add("nounwind")  # true of every kernel; llvmlite writes no attribute without a flag


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    align_stack(builder)
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), WIDTH)
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


@as_intrinsic
def load(_typing: Any, array: Any, _offset: Any) -> Any:
    """WIDTH values of a C-contiguous float array, from a flat offset. The caller pads the array."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, array, *values), align=4)
        return loaded if array.dtype == types.float64 else builder.fpext(loaded, _VECTOR)

    return _LANES(array, types.intp), generate


@as_intrinsic
def store(_typing: Any, array: Any, _offset: Any, _lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)

    return types.none(array, types.intp, _LANES), generate


@as_intrinsic
def prefetch(_typing: Any, array: Any, _offset: Any) -> Any:
    """Start loading the cache line at a flat offset of a C-contiguous array."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address, word = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, word(0), word(3), word(1)])  # for reading, into every cache, data

    return types.none(array, types.intp), generate


@as_intrinsic
def spread(_typing: Any, scalar: Any) -> Any:
    """One value in every lane."""
    return _LANES(scalar), lambda context, builder, _, values: _as_vector(context, builder, values[0], scalar)


@as_intrinsic
def choose(_typing: Any, _bits: Any, _where_set: Any, _elsewhere: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(builder.bitcast(builder.trunc(values[0], _BITS), _FLAGS), values[1], values[2])

    return _LANES(types.int64, _LANES, _LANES), generate


@as_intrinsic
def lowest_lane(_typing: Any, _bits: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _, values: builder.cttz(values[0], cgutils.true_bit)


@as_intrinsic
def lane_count(_typing: Any, _bits: Any) -> Any:
    return types.int64(types.int64), lambda _context, builder, _, values: builder.ctpop(values[0])


def _binary(result_type: Any, emit: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    """An operation on lanes; either operand may be a scalar."""

    def definition(_typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = (_as_vector(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
            return emit(builder, *operands)

        return result_type(left, right), generate

    return as_intrinsic(definition)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered(symbol, left, right), _BITS), ir.IntType(64))

    return _binary(types.int64, emit)


def _define(symbol: Callable[[Any, Any], Any], operation: Callable[..., Any]) -> None:
    def select(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's exact signature
        return (lambda left, right: operation(left, right)) if _LANES in (left, right) else None

    overload(symbol, jit_options={"forceinline": True})(select)


maximum = _binary(_LANES, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
less = _comparison("<")
unequal = _comparison("!=")
_define(operator.add, _binary(_LANES, ir.IRBuilder.fadd))
_define(operator.sub, _binary(_LANES, ir.IRBuilder.fsub))
_define(operator.mul, _binary(_LANES, ir.IRBuilder.fmul))


@inlined
def term(difference: float, norm: Norm) -> float:
    """What one axis adds to a reduced distance."""
    return difference * difference if norm.is_squared else abs(difference)


@inlined
def extent(values: Floats) -> tuple[float, float]:
    # Floats sort like their bits with the negative ones flipped, and integer extremes use SIMD.
    bits = values.view(np.int64)
    low, high = 2**63 - 1, -(2**63)  # np.iinfo would load SciPy with the kernel
    for place in range(len(bits)):
        key = _flip_negative(bits[place])
        low, high = min(low, key), max(high, key)
    return np.int64(_flip_negative(low)).view(np.float64), np.int64(_flip_negative(high)).view(np.float64)


@inlined
def _flip_negative(bits: int) -> int:
    return bits ^ ((bits >> 63) & 0x7FFF_FFFF_FFFF_FFFF)
