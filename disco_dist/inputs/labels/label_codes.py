"""Numbering the clusters of a labelling, in one pass over it and with one int32 of memory per row."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from disco_dist.arrays import Array, Indices, Mask
from disco_dist.errors import InputError
from disco_dist.inputs.labels.factorize import Factors
from disco_dist.inputs.labels.label_values import interpret, noise_value, warn_of_lookalikes
from disco_dist.inputs.limits import check_row_limit
from disco_dist.inputs.messages import counted, quoted
from disco_dist.inputs.types import Labels
from disco_dist.kernels.codes import NOISE, OMITTED

# Indexing widens int32 to int64 first, so whole arrays would take three times their size.
_ROWS_PER_LOOKUP = 2**16


def encode(blocks: Iterable[Factors], name: str, noise_label: object, n_rows: int | None, is_text: bool) -> Labels:
    codes, values = _concatenate(blocks, name, n_rows)
    if len(codes) == 0:
        raise InputError(f"{name} has no rows.")
    first_line = str(values[codes[0]]).strip() if is_text else None
    if noise_value(noise_label) == -1:
        _refuse_wrapped_noise(values, name)

    meanings = interpret(values, noise_label, is_text)
    if meanings.is_missing.any():
        rows = np.flatnonzero(meanings.is_missing[codes])
        raise InputError(
            f"{name} has {counted(len(rows), 'missing label')}, the first in row {rows[0]:,}; "
            "label every point, or pass --noise-label nan if these are noise."
        )
    if meanings.is_fractional.any():
        row = int(np.argmax(meanings.is_fractional[codes]))
        raise InputError(
            f"{name} has {quoted(values[codes[row]])} in row {row:,}; labels must be whole numbers or text."
        )
    names = np.unique(meanings.names[~meanings.is_noise])
    warn_of_lookalikes(names, name)
    numbers = np.searchsorted(names, meanings.names).astype(np.int32)
    numbers[meanings.is_noise] = NOISE
    _look_up_in_place(codes, numbers)
    noise_name = noise_value(noise_label)
    return Labels(codes, names, noise_label if noise_name is None else noise_name, first_line=first_line)


def without_rows(labels: Labels, omitted: Mask) -> Labels:
    """Mark rows as OMITTED. Clusters that are left empty vanish, and the others are renumbered."""
    codes = labels.codes.copy()
    codes[omitted] = OMITTED
    # Two spare slots at the end let the negative codes index these tables too.
    survives = np.zeros(len(labels.names) + 2, dtype=bool)
    survives[codes] = True
    renumbered = np.cumsum(survives, dtype=np.int32) - 1
    renumbered[[NOISE, OMITTED]] = NOISE, OMITTED
    _look_up_in_place(codes, renumbered)
    return replace(labels, codes=codes, names=labels.names[survives[:-2]])


def _concatenate(blocks: Iterable[Factors], name: str, expected_rows: int | None) -> tuple[Indices, Array]:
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
    return codes[:n_rows], np.concatenate(values) if values else np.empty(0)


def _look_up_in_place(codes: Indices, table: Indices) -> None:
    for start in range(0, len(codes), _ROWS_PER_LOOKUP):
        piece = codes[start : start + _ROWS_PER_LOOKUP]
        piece[:] = table.take(piece)


def _refuse_wrapped_noise(values: Array, name: str) -> None:
    if values.dtype.kind != "u":
        return
    largest = np.iinfo(values.dtype).max
    # Beside its predecessor, the largest value is just the last of many clusters.
    if largest in values and largest - 1 not in values:
        raise InputError(
            f"{name} is {values.dtype} and holds {largest}, which looks like a wrapped -1; pass --noise-label "
            f"{largest} (noise_label={largest}) if it means noise, or use a wider dtype if it is a cluster."
        )
