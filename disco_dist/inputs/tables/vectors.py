"""Columns with a vector in each row: Arrow's lists, text such as "[1.5, 2]", and Spark's vectors."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.tables.arrow_values import is_numeric, is_text, numbers_of, plain
from disco_dist.inputs.tables.table import ArrowArray

# In round brackets a comma needs its space, since accountants write (1,234) for a negative number.
_WRITTEN = r"^\s*([\[{]\s*([-+.,\d\seE]|nan|inf)+[\]}]|\([^,]*\d, .*\))\s*$"
_SPARK_FIELDS = ["type", "size", "indices", "values"]
_VALUES_LOOKED_AT = 200


def holds_vectors(column: ArrowArray) -> bool:
    column = plain(column.slice(0, _VALUES_LOOKED_AT) if is_text(column.type) else column.slice(0, 1))
    if is_text(column.type):
        written = pc.sum(pc.match_substring_regex(column, _WRITTEN)).as_py() or 0
        return bool(2 * written > (pc.sum(pc.match_substring_regex(column, r"\d")).as_py() or 0))
    return _is_spark(column.type) or (_is_list(column.type) and is_numeric(column.type.value_type))


def width_of(column: ArrowArray) -> int:
    """How many features the column holds, going by its first value."""
    if not holds_vectors(column):
        return 1
    column = plain(column)
    first = (_split(column.slice(0, _VALUES_LOOKED_AT)) if is_text(column.type) else column).drop_null().slice(0, 1)
    return int(_lengths(first, 1)[0]) if len(first) else 1


def vectors_of(column: ArrowArray, width: int, name: str, first_row: int) -> Array:
    """A column of vectors as a matrix, with a row of NaN for a missing vector."""
    column = _split(column) if is_text(column.type) else column
    is_present = column.is_valid().to_numpy(zero_copy_only=False)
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


def _is_list(kind: Any) -> bool:
    return bool(pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind))


def _is_spark(kind: Any) -> bool:
    return bool(pa.types.is_struct(kind) and [field.name for field in kind] == _SPARK_FIELDS)


def _split(texts: ArrowArray) -> ArrowArray:
    """Lists of text. Commas part the values of JSON, and spaces those that NumPy prints."""
    inside = pc.ascii_trim_whitespace(pc.replace_substring(pc.ascii_trim(texts, "[]{}() \n"), ",", " "))
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(inside, ""), None, inside))


def _lengths(column: ArrowArray, if_missing: int) -> Array:
    if _is_spark(column.type):
        _, size, _, values = column.flatten()
        return np.asarray(pc.coalesce(size, pc.list_value_length(values)).fill_null(if_missing))
    return np.asarray(pc.list_value_length(column).fill_null(if_missing))


def _dense(column: ArrowArray, width: int) -> Array:
    """Spark stores each row in the shorter form: all its values, or those that are not zero and their indices."""
    _, _, indices, values = column.flatten()
    is_sparse = indices.is_valid()
    matrix = np.zeros((len(column), width))
    whole_rows = values.filter(pc.invert(is_sparse)).flatten().to_numpy(zero_copy_only=False)
    matrix[~is_sparse.to_numpy(zero_copy_only=False)] = whole_rows.reshape(-1, width)
    rows = np.repeat(np.arange(len(column)), pc.list_value_length(indices).fill_null(0))
    matrix[rows, indices.flatten()] = values.filter(is_sparse).flatten().to_numpy(zero_copy_only=False)
    return matrix
