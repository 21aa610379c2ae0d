"""Dot products of int8 codes for Numba kernels, several times as fast as float32 ones on x86 and ARM.

They are exact for the codes. The codes are coarser under AVX2, which the margins of their users account for.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.jit import kernel, summing
from disco_dist.kernels.simd import align_stack, as_intrinsic

_FEATURES = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
_HAS_VNNI, _HAS_SDOT = (feature in _FEATURES.split(",") for feature in ("+avx512vnni", "+dotprod"))
_SUMS_HALVES = "+avx2" in _FEATURES.split(",") and not _HAS_VNNI

LINE = 64  # bytes in a cache line
ROWS = 4  # of the queries, that `screen` takes at once
_LANES = 16 if _HAS_VNNI else 4 if _HAS_SDOT else 8
PANEL = 64 if _HAS_VNNI else 16  # targets that `screen` takes at once: as many as fill the registers
SCALE, HALF_SQUARE, HALF_LIMIT = range(3)  # the targets' terms
QUERY_SCALE, ALLOWED, COMMON, SUMS = range(4)  # the queries' terms; from the last on, where each run's sums begin

# AVX2 is twice as fast if it sums in 16 bits. Such a sum may wrap round on its way, and is right if the end fits. By
# Cauchy-Schwarz it does for runs of codes no longer than the root of 2**15, less what rounding can add to them.
RUN, LARGEST_CODE, LONGEST_RUN = (128, 63, 175.0) if _SUMS_HALVES else (1 << 30, 127, np.inf)
# On x86 the targets' codes have no sign, so 128 is added to each, and 128 times the query's sum is taken off.
TARGET_BITS = np.int32(-0x7F7F7F80 if _HAS_VNNI or _SUMS_HALVES else 0)
_SUM_FACTOR, _SUM_BITS = -128 * bool(TARGET_BITS), 0xFFFF if _SUMS_HALVES else -1

_WORD, _FLOAT = ir.IntType(32), ir.FloatType()
_WORDS, _FLOATS = ir.VectorType(_WORD, _LANES), ir.VectorType(_FLOAT, _LANES)
_HALVES, _BYTES = ir.VectorType(ir.IntType(16), 2 * _LANES), ir.VectorType(ir.IntType(8), 4 * _LANES)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _add_products(builder: Any, sums: Any, target: Any, query: Any) -> Any:
    """Add four products to each lane, or under AVX2 two to each half of it."""
    if _HAS_VNNI:
        return _call(builder, "llvm.x86.avx512.vpdpbusd.512", _WORDS, sums, target, query)
    if _HAS_SDOT:
        return _call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", _WORDS, sums, target, query)
    if _SUMS_HALVES:
        pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", _HALVES, target, query)  # at most 2 * 255 * 63
        return builder.bitcast(builder.add(builder.bitcast(sums, _HALVES), pairs), _WORDS)
    (left_low, left_high), (right_low, right_high) = (_split(builder, value, _HALVES) for value in (target, query))
    pairs = builder.add(builder.mul(left_low, right_low), builder.mul(left_high, right_high))  # at most 2 * 127**2
    return builder.add(sums, builder.add(*_split(builder, pairs, _WORDS)))


def _run_total(builder: Any, sums: Any) -> Any:
    """The products of a run, from what `_add_products` has made of them."""
    half = _WORDS([16] * _LANES)
    return builder.ashr(builder.add(sums, builder.shl(sums, half)), half) if _SUMS_HALVES else sums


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

    Codes come as int32 words of four: `queries` is (rows, words), and `panels` is (panels, words, PANEL), with
    TARGET_BITS flipped. The float32 `query_terms` are (rows, SUMS + runs), and `terms` are (panels, 3, PANEL).
    `out`, (ROWS, PANEL), gets the values
    `HALF_SQUARE - SCALE * QUERY_SCALE * product`. A bit is clear if its value exceeds both `ALLOWED` and
    `HALF_LIMIT - COMMON`, so an overflow sets it.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        queries, query_terms, row, panels, terms, panel, words, out = _opened(context, builder, signature, values)
        whole, firsts = row.type, range(0, PANEL, _LANES)
        align_stack(builder)

        def place(index: Any, stride: Any, offset: int = 0) -> Any:
            return builder.add(builder.mul(index, whole(stride) if isinstance(stride, int) else stride), whole(offset))

        def term(field: int, first: int) -> Any:
            return _load(builder, terms, place(panel, 3 * PANEL, field * PANEL + first), _FLOATS)

        def query_term(own: Any, field: Any, kind: Any = _FLOAT) -> Any:
            return _load(builder, query_terms, builder.add(builder.mul(own, n_terms), field), kind)

        def begun(starts: list[Any]) -> list[list[Any]]:
            return [[cgutils.alloca_once_value(builder, start) for _ in firsts] for start in starts]

        n_terms = builder.extract_value(context.make_array(signature.args[1])(context, builder, values[1]).shape, 1)
        rows = [builder.add(row, whole(step)) for step in range(ROWS)]
        sums = begun([_WORDS(None)] * ROWS)
        with cgutils.for_range_slice(builder, whole(0), words, whole(RUN // 4)) as (start, run):
            stop, field = builder.add(start, whole(RUN // 4)), builder.add(run, whole(SUMS))
            run_sums = begun([_spread(builder, query_term(own, field, _WORD)) for own in rows])
            stop = builder.select(builder.icmp_signed("<", stop, words), stop, words)
            with cgutils.for_range(builder, stop, start) as loop:
                line = builder.add(place(panel, words), loop.index)
                targets = [_load(builder, panels, place(line, PANEL, first), _BYTES) for first in firsts]
                for own, own_sums in zip(rows, run_sums, strict=True):
                    word = _load(builder, queries, builder.add(place(own, words), loop.index), _WORD)
                    query = builder.bitcast(_spread(builder, word), _BYTES)
                    for target, total in zip(targets, own_sums, strict=True):
                        builder.store(_add_products(builder, builder.load(total), target, query), total)
            for totals, parts in zip(sums, run_sums, strict=True):
                for total, part in zip(totals, parts, strict=True):
                    builder.store(builder.add(builder.load(total), _run_total(builder, builder.load(part))), total)
        masks, fused = [], ["contract"]
        for step, (own, own_sums) in enumerate(zip(rows, sums, strict=True)):
            scale, allowed, common = (_spread(builder, query_term(own, whole(field))) for field in range(SUMS))
            mask = whole(0)
            for first, total in zip(firsts, own_sums, strict=True):
                product = builder.fmul(builder.sitofp(builder.load(total), _FLOATS), term(SCALE, first))
                value = builder.fsub(term(HALF_SQUARE, first), builder.fmul(product, scale, flags=fused), flags=fused)
                slot = builder.gep(out, [whole(step * PANEL + first)])
                builder.store(value, builder.bitcast(slot, _FLOATS.as_pointer()), align=4)
                theirs = builder.fsub(term(HALF_LIMIT, first), common)
                limit = builder.select(builder.fcmp_ordered(">", allowed, theirs), allowed, theirs)
                flags = builder.fcmp_unordered("<=", value, limit)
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
    points: Array, row: int, origins: Floats, origin: int, offsets: Floats, codes: Array, sums: Indices, place: int
) -> tuple[float, float, float]:
    """Write the code of a point's offset, and its SUMS. Returns its length, the codes' step, and their error."""
    square, longest, largest = 0.0, 0.0, np.float64(1e-300).view(np.int64)
    for start in range(0, len(offsets), RUN):
        own = 0.0
        for axis in range(np.uint64(start), np.uint64(min(start + RUN, len(offsets)))):
            offsets[axis] = offset = points[row, axis] - origins[origin, axis]
            # As whole numbers, since a maximum of floats would not use SIMD.
            own, largest = own + offset * offset, max(largest, np.float64(abs(offset)).view(np.int64))
        square, longest = square + own, max(longest, own)
    # Where squares vanish, the largest value bounds a run.
    length = np.sqrt(longest) if longest > 1e-290 else np.int64(largest).view(np.float64) * np.sqrt(RUN)
    scale, lost = min(LARGEST_CODE / np.int64(largest).view(np.float64), LONGEST_RUN / length), np.float32(0)
    for start in range(0, len(offsets), RUN):
        total = np.int32(0)
        for axis in range(np.uint64(start), np.uint64(min(start + RUN, len(offsets)))):
            value = np.float32(offsets[axis] * scale)
            code = np.rint(value)
            codes[place, axis], lost = np.int32(code), lost + (value - code) * (value - code)
            total = np.int32(total + np.int32(code))
        sums[place, SUMS + start // RUN] = total * _SUM_FACTOR & _SUM_BITS
    # The spare covers the rounding to float32, of the values and of their sum.
    return np.sqrt(square), 1 / scale, (1.01 * np.sqrt(lost) + 1e-5 * np.sqrt(len(offsets))) / scale
