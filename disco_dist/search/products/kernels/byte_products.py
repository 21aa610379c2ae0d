"""Dot products of int8 codes for Numba kernels, several times as fast as float32 ones on most x86 CPUs.

They are whole numbers, and so the same on every CPU, whichever instructions make them.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.jit import kernel, summing
from disco_dist.kernels.simd import as_intrinsic

_FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
_HAS_VNNI, _HAS_AVX2 = (feature in _FEATURES.split(",") for feature in ("+avx512vnni", "+avx2"))

LINE = 64  # bytes in a cache line
ROWS = 4  # of the queries, that `screen` takes at once
_LANES = 16 if _HAS_VNNI else 8
PANEL = 64 if _HAS_VNNI else 16  # targets that `screen` takes at once: as many as fill the registers
SCALE, HALF_SQUARE, HALF_LIMIT = range(3)  # the targets' terms
QUERY_SCALE, ALLOWED, COMMON, SUM = range(4)  # the queries' terms; the last is an int32, the sum of its codes

_WORD, _FLOAT = ir.IntType(32), ir.FloatType()
_WORDS, _FLOATS = ir.VectorType(_WORD, _LANES), ir.VectorType(_FLOAT, _LANES)
_HALVES, _BYTES = ir.VectorType(ir.IntType(16), 2 * _LANES), ir.VectorType(ir.IntType(8), 4 * _LANES)
_OFFSET = 128 if _HAS_VNNI else 0  # its left operand has no sign, so a sum of the right ones must be taken off


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _add_products(builder: Any, sums: Any, left: Any, right: Any) -> Any:
    """To each lane, the four products of (left + _OFFSET) and right. No code is -128."""
    if _HAS_VNNI:
        operands = builder.xor(left, _BYTES([-128] * _BYTES.count)), right
        if binding.llvm_version_info[0] < 22:
            operands = builder.bitcast(operands[0], _WORDS), builder.bitcast(right, _WORDS)
        return _call(builder, "llvm.x86.avx512.vpdpbusd.512", _WORDS, sums, *operands)
    if _HAS_AVX2:
        sizes, signed = (_call(builder, "llvm.x86.avx2.psign.b", _BYTES, value, left) for value in (left, right))
        pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", _HALVES, sizes, signed)
        return builder.add(sums, _call(builder, "llvm.x86.avx2.pmadd.wd", _WORDS, pairs, _HALVES([1] * 2 * _LANES)))
    (left_low, left_high), (right_low, right_high) = (_split(builder, value, _HALVES) for value in (left, right))
    pairs = builder.add(builder.mul(left_low, right_low), builder.mul(left_high, right_high))  # at most 2 * 127**2
    return builder.add(sums, builder.add(*_split(builder, pairs, _WORDS)))


def _split(builder: Any, vector: Any, wider: Any) -> tuple[Any, Any]:
    """The even and the odd lanes, at twice their width."""
    both, half = builder.bitcast(vector, wider), wider([wider.element.width // 2] * wider.count)
    return builder.ashr(builder.shl(both, half), half), builder.ashr(both, half)


def _load(builder: Any, data: Any, offset: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(data, [offset]), kind.as_pointer()), align=1)


def _spread(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, _LANES)(ir.Undefined), scalar, _WORD(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


def _opened(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments, with a pointer in place of each array."""
    return [
        context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


@as_intrinsic
def screen(
    _typing: Any, queries: Any, query_terms: Any, _row: Any, panels: Any, terms: Any, _panel: Any, _words: Any, out: Any
) -> Any:
    """ROWS queries against one panel of targets. For each, a bit per target that may lie within a limit.

    Codes come as int32 words of four: `queries` is (rows, words), and `panels` is (panels, words, PANEL). The float32
    `query_terms` are (rows, 4), and `terms` are (panels, 3, PANEL). `out`, (ROWS, PANEL), gets the values
    `HALF_SQUARE - SCALE * QUERY_SCALE * product`. A bit is clear if its value exceeds both `ALLOWED` and
    `HALF_LIMIT - COMMON`, so an overflow sets it.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        queries, query_terms, row, panels, terms, panel, words, out = _opened(context, builder, signature, values)
        whole, firsts = row.type, range(0, PANEL, _LANES)

        def place(index: Any, stride: Any, offset: int = 0) -> Any:
            return builder.add(builder.mul(index, whole(stride) if isinstance(stride, int) else stride), whole(offset))

        def term(field: int, first: int) -> Any:
            return _load(builder, terms, place(panel, 3 * PANEL, field * PANEL + first), _FLOATS)

        def query_term(own: Any, field: int, kind: Any = _FLOAT) -> Any:
            return _spread(builder, _load(builder, query_terms, place(own, 4, field), kind))

        rows = [builder.add(row, whole(step)) for step in range(ROWS)]
        starts = [builder.mul(query_term(own, SUM, _WORD), _WORDS([-_OFFSET] * _LANES)) for own in rows]
        sums = [[cgutils.alloca_once_value(builder, start) for _ in firsts] for start in starts]
        with cgutils.for_range(builder, words) as loop:
            line = builder.add(place(panel, words), loop.index)
            targets = [_load(builder, panels, place(line, PANEL, first), _BYTES) for first in firsts]
            for own, own_sums in zip(rows, sums, strict=True):
                word = _load(builder, queries, builder.add(place(own, words), loop.index), _WORD)
                query = builder.bitcast(_spread(builder, word), _BYTES)
                for target, total in zip(targets, own_sums, strict=True):
                    builder.store(_add_products(builder, builder.load(total), target, query), total)
        masks = []
        for step, (own, own_sums) in enumerate(zip(rows, sums, strict=True)):
            scale, allowed, common = (query_term(own, field) for field in (QUERY_SCALE, ALLOWED, COMMON))
            mask = whole(0)
            for first, total in zip(firsts, own_sums, strict=True):
                product = builder.fmul(builder.sitofp(builder.load(total), _FLOATS), term(SCALE, first))
                value = builder.fsub(term(HALF_SQUARE, first), builder.fmul(product, scale))
                slot = builder.gep(out, [whole(step * PANEL + first)])
                builder.store(value, builder.bitcast(slot, _FLOATS.as_pointer()), align=4)
                limits = allowed, builder.fsub(term(HALF_LIMIT, first), common)
                flags = builder.or_(*(builder.fcmp_unordered("<=", value, limit) for limit in limits))
                bits = builder.zext(builder.bitcast(flags, ir.IntType(_LANES)), whole)
                mask = builder.or_(mask, builder.shl(bits, whole(first)))
            masks.append(mask)
        return context.make_tuple(builder, signature.return_type, masks)

    whole = types.intp
    return types.UniTuple(whole, ROWS)(queries, query_terms, whole, panels, terms, whole, whole, out), generate


@kernel
def aligned_words(count: int) -> Indices:
    """Zeros that start at a cache line."""
    words = np.zeros(count + LINE // 4, np.int32)
    skipped = -np.int64(words.ctypes.data) % LINE // 4
    return words[skipped : skipped + count]


@summing
def encode(
    points: Array, row: int, origins: Floats, origin: int, offsets: Floats, codes: Array, place: int
) -> tuple[float, float, float, int]:
    """Write the code of a point's offset. Returns its length, the codes' step, their error's length, and their sum."""
    square, largest = 0.0, np.float64(1e-300).view(np.int64)
    for axis in range(len(offsets)):
        offsets[axis] = offset = points[row, axis] - origins[origin, axis]
        # As whole numbers, since a maximum of floats would not use SIMD.
        square, largest = square + offset * offset, max(largest, np.float64(abs(offset)).view(np.int64))
    scale, lost, total = 127 / np.int64(largest).view(np.float64), np.float32(0), np.int32(0)
    for axis in range(len(offsets)):
        value = np.float32(offsets[axis] * scale)
        code = np.rint(value)
        codes[place, axis], lost = np.int32(code), lost + (value - code) * (value - code)
        total = np.int32(total + np.int32(code))
    # The spare covers the rounding to float32, of the values and of their sum.
    return np.sqrt(square), 1 / scale, (1.01 * np.sqrt(lost) + 1e-5 * np.sqrt(len(offsets))) / scale, int(total)
