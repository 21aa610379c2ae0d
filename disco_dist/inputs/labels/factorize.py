"""The distinct values of a block of labels, and which of them each row has."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.limits import check_row_limit
from disco_dist.inputs.matrices.floats import LARGEST_EXACT_INTEGER


class Factors(NamedTuple):
    indices: Array  # per row: a position in `values`
    values: Array  # numbers, or objects with None for a missing label


def factorize(block: Array, name: str) -> Factors:
    if isinstance(block, np.ma.MaskedArray):
        block = np.where(np.ma.getmaskarray(block), np.array(None), block.data) if block.mask.any() else block.data
    kind = block.dtype.kind
    if kind == "f" and (np.abs(block) < np.float64(LARGEST_EXACT_INTEGER)).all() and (block == np.rint(block)).all():
        return _factorize_integers(block.astype(np.int64))
    if kind in "iu":
        return _factorize_integers(block)
    if kind in "bf":
        return _factorize_by_sorting(block)
    if kind in "OSUTMm":
        return _factorize_objects(block, name)
    raise InputError(f"{name} holds values of type {block.dtype}; labels must be whole numbers or text.")


def concatenate(blocks: Iterable[Factors], name: str, expected_rows: int | None) -> Factors:
    """Each block's distinct values, one after another, and each row's position among them."""
    codes = np.empty(expected_rows or 0, dtype=np.int32)
    values: list[Array] = []
    n_rows = n_values = 0
    for block in blocks:
        stop = n_rows + len(block.indices)
        check_row_limit(stop, name)
        if stop > len(codes):
            codes.resize(stop, refcheck=False)
        np.add(block.indices, np.int32(n_values), out=codes[n_rows:stop], casting="unsafe")
        values.append(block.values)
        n_rows, n_values = stop, n_values + len(block.values)
    return Factors(codes[:n_rows], np.concatenate(values) if values else np.empty(0))


def distinct(values: Array) -> Array:
    """Asked for the counts too, NumPy sorts, which is many times faster than its hashing of many labels."""
    return np.asarray(np.unique(values, return_counts=True)[0])


def _factorize_integers(block: Array) -> Factors:
    lowest = block.min()
    span = int(block.max()) - int(lowest) + 1
    if span > len(block):
        return _factorize_by_sorting(block)
    # A table with a slot per possible id is some ten times faster than sorting.
    offsets = np.subtract(block, lowest, dtype=np.intp, casting="unsafe")
    is_used = np.zeros(span, dtype=bool)
    is_used[offsets] = True
    values = np.flatnonzero(is_used).astype(block.dtype) + lowest
    if len(values) == span:
        return Factors(offsets, values)
    return Factors((np.cumsum(is_used, dtype=np.int32) - 1).take(offsets), values)


def _factorize_by_sorting(block: Array) -> Factors:
    values = distinct(block)
    return Factors(np.searchsorted(values, block), values)


def _factorize_objects(block: Array, name: str) -> Factors:
    positions: dict[object, int] = {}
    try:
        indices = np.fromiter((positions.setdefault(value, len(positions)) for value in block.tolist()), np.int32)
    except TypeError as error:
        raise InputError(f"{name} holds lists or arrays; pass one number or text per point.") from error
    return Factors(indices, np.fromiter(positions, dtype=object))
