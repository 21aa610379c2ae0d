"""Turning users' numbers into floats without losing digits."""

import math
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.messages import quoted
from disco_dist.inputs.tables.text_values import is_missing_object

LARGEST_EXACT_INTEGER = 2**53


def float_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def may_lose_digits(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "O" or (dtype.kind in "iu" and dtype.itemsize == 8)


def origin_of(column: Array) -> int:
    """What to subtract from a column so that whole numbers too long for a float, such as timestamps, fit in one."""
    if not may_lose_digits(column.dtype):
        return 0
    first = next((value for value in column if isinstance(value, Integral)), 0)
    return int(first) if abs(int(first)) > LARGEST_EXACT_INTEGER else 0


def column_to_floats(column: Array, origin: int, name: str, may_round: bool = False) -> Array:
    """The column minus its origin, in a dtype that casts to float64. No whole number changes, unless it `may_round`."""
    if column.dtype.kind == "O":
        return np.array([_object_to_float(value, origin, name, may_round) for value in column], dtype=np.float64)
    if not may_lose_digits(column.dtype) or len(column) == 0:
        return np.asarray(_minus(column.astype(np.float64), origin)) if origin else column
    lowest, highest = int(column.min()), int(column.max())
    if max(abs(lowest - origin), abs(highest - origin)) > LARGEST_EXACT_INTEGER:
        return column_to_floats(column.astype(object), origin, name, may_round)
    # By way of the lowest value, because an unsigned column cannot go below zero.
    return np.asarray((column - column.dtype.type(lowest)).astype(np.int64) + (lowest - origin))


def _minus(floats: Any, origin: int) -> Any:
    """In two steps, since the origin has more digits than a float."""
    return floats - float(origin) - (origin - int(float(origin)))


def _object_to_float(value: Any, origin: int, name: str, may_round: bool) -> float:
    if is_missing_object(value):
        return math.nan
    if isinstance(value, Integral):
        moved = int(value) - origin
        if moved.bit_length() >= np.finfo(np.float64).maxexp or (float(moved) != moved and not may_round):
            raise InputError(
                f"{name} holds the whole number {value}, which has more digits than a 64-bit float keeps; "
                "use a coarser unit, subtract an offset, or convert it to floats to accept the rounding."
            )
        return float(moved)
    if not isinstance(value, Real | Decimal | np.bool_):
        raise InputError(f"{name} holds {quoted(value)}, which is a {type(value).__name__} and not a real number.")
    return float(_minus(float(value), origin))
