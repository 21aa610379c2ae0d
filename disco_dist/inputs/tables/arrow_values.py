"""Arrow columns as numbers and as labels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from disco_dist.arrays import Array, Floats
from disco_dist.errors import InputError
from disco_dist.inputs.labels.factorize import Factors, factorize
from disco_dist.inputs.matrices.floats import LARGEST_EXACT_INTEGER
from disco_dist.inputs.messages import quoted
from disco_dist.inputs.tables.table import ArrowArray
from disco_dist.inputs.tables.text_values import MISSING_MARKERS

_PLAIN_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?$"
_WHOLE_NUMBER = r"^[+-]?[0-9]{16,20}$"


def plain(column: ArrowArray) -> ArrowArray:
    """The values behind a categorical or an extension type, with text and bytes in the one type that kernels take."""
    if isinstance(column, pa.ExtensionArray):
        return plain(column.storage)
    if pa.types.is_dictionary(column.type):
        return plain(column.dictionary).take(column.indices)
    if column.type in (pa.string_view(), pa.binary_view(), pa.binary(), pa.large_binary()):
        return column.cast(pa.large_binary()).view(pa.large_string())
    return column


def is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_numeric(kind: Any) -> bool:
    checks = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(check(kind) for check in checks)


def texts_of(column: ArrowArray) -> list[str]:
    """Missing values come back empty, and bytes that are not UTF-8 as escapes."""
    cells = column.cast(pa.large_binary()).to_pylist()
    return [(cell or b"").decode(errors="backslashreplace") for cell in cells]


def numbers_of(column: ArrowArray, name: str, row_of: Callable[[int], int], has_decimal_comma: bool) -> Array:
    """A column as floats or integers with NaN for missing values, or as objects where floats would lose digits."""
    if is_text(column.type):
        return _parse_numbers(column, name, row_of, has_decimal_comma)
    if pa.types.is_null(column.type):
        return np.full(len(column), np.nan, dtype=np.float32)
    if not is_numeric(column.type):
        raise InputError(f"{name} holds values of type {column.type}; convert them to numbers or leave it out.")
    if pa.types.is_decimal(column.type):
        return _parse_numbers(column.cast(pa.string()), name, row_of, has_decimal_comma=False)
    if column.null_count == 0 or pa.types.is_floating(column.type):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    floats = np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    return np.array(column.to_pylist(), dtype=object) if (np.abs(floats) >= LARGEST_EXACT_INTEGER).any() else floats


def numbers_or_nan(column: ArrowArray) -> Floats:
    """For judging a column and not for using it: whatever is no number is NaN, and long numbers are rounded."""
    column = plain(column)
    if is_text(column.type):
        if (floats := _cast_to_floats(column)) is not None:
            return floats
        cells = pc.replace_substring(_tidied(column), ",", ".")
        column = pc.if_else(pc.match_substring_regex(cells, _PLAIN_NUMBER), cells, None)
    elif not is_numeric(column.type):
        return np.full(len(column), np.nan)
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def factors_of(column: ArrowArray, name: str) -> Factors:
    column = plain(column)
    if pa.types.is_nested(column.type):
        raise InputError(f"{name} holds values of type {column.type}; pass one number or text per point.")
    if is_numeric(column.type) and column.null_count == 0:
        return factorize(column.to_numpy(zero_copy_only=False), name)
    encoded = column.dictionary_encode(null_encoding="encode")
    values = texts_of(encoded.dictionary) if is_text(column.type) else encoded.dictionary.to_pylist()
    return Factors(encoded.indices.to_numpy(), np.array(values, dtype=object))


def _parse_numbers(column: ArrowArray, name: str, row_of: Callable[[int], int], has_decimal_comma: bool) -> Array:
    cells = column
    if has_decimal_comma:
        # A point there may separate thousands, so it is made unreadable.
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    floats = _cast_to_floats(cells)
    if floats is None:
        cells = _tidied(cells)
        floats = _cast_to_floats(cells)
    if floats is None:
        row = _first_unreadable(cells)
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
    exact[is_whole.to_numpy(zero_copy_only=False)] = np.array(list(map(int, texts_of(cells.filter(is_whole)))), object)
    return exact


def _cast_to_floats(cells: ArrowArray) -> Array | None:
    try:
        return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def _tidied(cells: ArrowArray) -> ArrowArray:
    cells = pc.ascii_lower(pc.ascii_trim_whitespace(cells))
    for spelling, meaning in (("\N{MINUS SIGN}", "-"), ("\N{NO-BREAK SPACE}", " ")):
        cells = pc.replace_substring(cells, spelling, meaning)
    cells = pc.ascii_trim_whitespace(cells)
    for spellings, meaning in ((MISSING_MARKERS, "nan"), (("true",), "1"), (("false",), "0")):
        cells = pc.if_else(pc.is_in(cells, pa.array(spellings, cells.type)), pa.scalar(meaning, cells.type), cells)
    return cells


def _first_unreadable(cells: ArrowArray) -> int:
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _cast_to_floats(cells[low:middle]) is None else (middle, high)
    return low
