"""Arrow columns as NumPy arrays: of numbers, or of the vectors in lists, text and points on a map."""

import json
import struct
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from disco_dist.arrays import Array, Floats
from disco_dist.errors import InputError
from disco_dist.inputs.messages import quoted
from disco_dist.inputs.tables.table import ArrowArray
from disco_dist.inputs.tables.text_values import LARGEST_EXACT_INTEGER, MISSING_MARKERS

_PLAIN_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?$"
_WHOLE_NUMBER = r"^[+-]?[0-9]{16,20}$"
# In round brackets a comma needs its space, since accountants write (1,234) for a negative number.
_WRITTEN = r"^\s*([\[{]\s*([-+.,\d\seE]|nan|inf)+[\]}]|\([^,]*\d, .*\))\s*$"
_BYTES_AND_VIEWS = {kind().id for kind in (pa.string_view, pa.binary_view, pa.binary, pa.large_binary)}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_SPARK_FIELDS = ["type", "size", "indices", "values"]
_VALUES_LOOKED_AT = 200
# By the type in well-known binary: a point, and one with a height as ISO and PostGIS mark it.
_COORDINATES = {1: "2d", 1001: "3d", 0x80000001: "3d"}


def plain(column: ArrowArray) -> ArrowArray:
    """Decode a categorical or an extension type, and give text and bytes the one type that Arrow's functions take."""
    if isinstance(column, pa.ExtensionArray):
        return plain(column.storage)
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    if column.type.id in _BYTES_AND_VIEWS:
        return column.cast(pa.large_binary()).view(pa.large_string())
    return column


def is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_numeric(kind: Any) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(kind) for check in checks)


def texts_of(column: ArrowArray) -> list[str]:
    """List a column's text. Missing values come back empty, and bytes that are not UTF-8 as escapes."""
    cells = column.cast(pa.large_binary()).to_pylist()
    return [(cell or b"").decode(errors="backslashreplace") for cell in cells]


def numbers_of(column: ArrowArray, name: str, row_of: Callable[[int], int], has_decimal_comma: bool) -> Array:
    """Convert a column to floats or integers, with NaN for missing values; or to objects, if floats lose digits."""
    if is_text(column.type):
        return _parse_numbers(column, name, row_of, has_decimal_comma)
    if pa.types.is_null(column.type):
        return np.full(len(column), np.nan, dtype=np.float32)
    if not is_numeric(column.type):
        raise InputError(f"{name} holds values of type {column.type}; convert them to numbers or leave it out.")
    if pa.types.is_decimal(column.type):
        return _parse_numbers(column.cast(pa.string()), name, row_of, has_decimal_comma=False)
    if column.null_count == 0 or pa.types.is_floating(column.type):
        return np.asarray(column)
    floats = np.asarray(column.cast(pa.float64(), safe=False))
    return np.array(column.to_pylist(), dtype=object) if (np.abs(floats) >= LARGEST_EXACT_INTEGER).any() else floats


def numbers_or_nan(column: ArrowArray) -> Floats:
    """Convert a column roughly, to judge it by: whatever is no number is NaN, and long numbers are rounded."""
    column = plain(column)
    if is_text(column.type):
        if (floats := _cast_to_floats(column)) is not None:
            return floats
        cells = pc.replace_substring(_tidied(column), ",", ".")
        column = pc.if_else(pc.match_substring_regex(cells, _PLAIN_NUMBER), cells, None)
    elif not is_numeric(column.type):
        return np.full(len(column), np.nan)
    return np.asarray(column.cast(pa.float64(), safe=False))


def _parse_numbers(column: ArrowArray, name: str, row_of: Callable[[int], int], has_decimal_comma: bool) -> Array:
    cells = column
    if has_decimal_comma:
        # A point there may separate thousands, so it is made unreadable.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    if (floats := _cast_to_floats(cells)) is None:
        floats = _cast_to_floats(cells := _tidied(cells))
    if floats is None:
        row = bisect_left(range(len(cells)), True, key=lambda last: _cast_to_floats(cells[: last + 1]) is None)
        raise InputError(
            f"{name} has {quoted(texts_of(column.slice(row, 1))[0])} in row {row_of(row):,}, which is not a plain "
            f"number{' with a decimal comma' if has_decimal_comma else ''}; "
            "correct it, or leave the column out with --columns."
        )
    if not (np.abs(floats) >= LARGEST_EXACT_INTEGER).any():
        return floats
    is_whole = pc.match_substring_regex(cells, _WHOLE_NUMBER).fill_null(False)
    if not pc.any(is_whole).as_py():
        return floats
    exact = floats.astype(object)
    exact[np.asarray(is_whole)] = np.array(list(map(int, texts_of(cells.filter(is_whole)))), object)
    return exact


def _cast_to_floats(cells: ArrowArray) -> Array | None:
    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _tidied(cells: ArrowArray) -> ArrowArray:
    cells = pc.replace_substring(pc.replace_substring(cells, "\N{MINUS SIGN}", "-"), "\N{NO-BREAK SPACE}", " ")
    cells = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
    for spellings, meaning in ((MISSING_MARKERS, "nan"), (("true",), "1"), (("false",), "0")):
        cells = pc.if_else(pc.is_in(cells, pa.array(spellings, cells.type)), pa.scalar(meaning, cells.type), cells)
    return cells


def holds_vectors(column: ArrowArray) -> bool:
    column = plain(column.slice(0, _VALUES_LOOKED_AT) if is_text(column.type) else column.slice(0, 1))
    if is_text(column.type):
        written = pc.sum(pc.match_substring_regex(column, _WRITTEN)).as_py() or 0
        return bool(2 * written > (pc.sum(pc.match_substring_regex(column, r"\d")).as_py() or 0))
    return _is_spark(column.type) or (isinstance(column.type, _LISTS) and is_numeric(column.type.value_type))


def width_of(column: ArrowArray) -> int:
    """Count the features that a column holds, going by its first value."""
    if not holds_vectors(column):
        return 1
    column = plain(column)
    first = (_split(column.slice(0, _VALUES_LOOKED_AT)) if is_text(column.type) else column).drop_null().slice(0, 1)
    return int(_lengths(first, 1)[0]) if len(first) else 1


def vectors_of(column: ArrowArray, width: int, name: str, first_row: int) -> Array:
    """Convert a column of vectors to a matrix, with a row of NaN for a missing vector."""
    column = _split(column) if is_text(column.type) else column
    is_present = np.asarray(column.is_valid())
    if not is_present.any():
        return np.full((len(column), width), np.nan)
    lengths = _lengths(column, width)
    if (lengths != width).any():
        row = int(np.argmax(lengths != width))
        raise InputError(
            f"{name} has a vector of length {lengths[row]:,} in row {first_row + row:,} "
            f"where the first has {width:,}; all must be equally long."
        )
    if _is_spark(column.type):
        present = _dense(column.drop_null(), width)
    else:
        rows = first_row + np.flatnonzero(is_present)
        present = numbers_of(column.flatten(), name, lambda at: rows[at // width], False).reshape(-1, width)
    if is_present.all():
        return present
    vectors = np.full((len(column), width), np.nan, dtype=present.dtype if present.dtype.kind == "f" else object)
    vectors[is_present] = present
    return vectors


def geometry_positions(schema: Any) -> list[int]:
    """Find the columns of shapes, as GeoParquet and GeoArrow mark them."""
    named = json.loads((schema.metadata or {}).get(b"geo", "{}")).get("columns", ())
    return [at for at, field in enumerate(schema) if field.name in named or "geoarrow." in f"{field}{field.metadata}"]


def coordinates_of(column: ArrowArray, name: str) -> ArrowArray:
    """Convert a geometry of points to a column of vectors, with x first."""
    if pa.types.is_fixed_size_list(column.type):
        return column
    try:
        cells = (column if pa.types.is_struct(column.type) else column.cast(pa.large_binary())).to_pylist()
        return pa.array([_point(cell) if cell else None for cell in cells], pa.list_(pa.float64()))
    except KeyError, struct.error, pa.ArrowNotImplementedError:
        raise InputError(f"{name} holds shapes other than points; replace them, such as by their centroids.") from None


def _point(cell: bytes | dict[str, float]) -> Sequence[float]:
    if isinstance(cell, dict):
        return [cell[axis] for axis in "xyz" if axis in cell]
    order = "<" if cell[0] else ">"
    return struct.unpack(order + _COORDINATES[struct.unpack_from(order + "I", cell, 1)[0]], cell[5:])


def _is_spark(kind: Any) -> bool:
    return bool(pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_FIELDS)


def _split(texts: ArrowArray) -> ArrowArray:
    """Cut text into lists. Commas part the values of JSON, and spaces those that NumPy prints."""
    inside = pc.ascii_trim_whitespace(pc.replace_substring(pc.ascii_trim(texts, "[]{}() \n"), ",", " "))
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(inside, ""), None, inside))


def _lengths(column: ArrowArray, if_missing: int) -> Array:
    if _is_spark(column.type):
        _, size, _, values = column.flatten()
        return np.asarray(pc.coalesce(size, pc.list_value_length(values)).fill_null(if_missing))
    return np.asarray(pc.list_value_length(column).fill_null(if_missing))


def _dense(column: ArrowArray, width: int) -> Array:
    """Expand Spark's vectors, each of which has all its values, or only those that are not zero and their indices."""
    _, _, indices, values = column.flatten()
    is_sparse, matrix = np.asarray(indices.is_valid()), np.zeros((len(column), width))
    matrix[~is_sparse] = np.asarray(values.filter(~is_sparse).flatten()).reshape(-1, width)
    rows = np.repeat(np.arange(len(column)), pc.list_value_length(indices).fill_null(0))
    matrix[rows, indices.flatten()] = np.asarray(values.filter(is_sparse).flatten())
    return matrix
