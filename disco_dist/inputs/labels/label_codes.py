"""Numbering the clusters of a labelling."""

from dataclasses import replace

import numpy as np

from disco_dist.arrays import Array, Indices, Mask
from disco_dist.errors import InputError
from disco_dist.inputs.labels.factorize import distinct
from disco_dist.inputs.labels.label_values import interpret, noise_value, warn_of_lookalikes
from disco_dist.inputs.labels.portions import PortionedCodes, portions_of
from disco_dist.inputs.messages import counted, quoted
from disco_dist.inputs.types import Labels
from disco_dist.kernels.codes import NOISE, OMITTED

# Indexing widens int32 to int64 first, so whole arrays would take three times their size.
_ROWS_PER_LOOKUP = 2**16


def encode(codes: Indices | PortionedCodes, values: Array, name: str, noise_label: object, is_text: bool) -> Labels:
    """`codes` are positions in `values`, and are changed."""
    if len(codes) == 0:
        raise InputError(f"{name} has no rows.")
    first_line = str(values[codes[np.zeros(1, int)][0]]).strip() if is_text else None
    if noise_value(noise_label) == -1:
        _refuse_wrapped_noise(values, name)

    meanings = interpret(values, noise_label, is_text)
    if meanings.is_missing.any():
        count, row, _ = _rows_with(codes, meanings.is_missing)
        raise InputError(
            f"{name} has {counted(count, 'missing label')}, the first in row {row:,}; "
            "label every point, or pass --noise-label nan if these are noise."
        )
    if meanings.is_fractional.any():
        _, row, value = _rows_with(codes, meanings.is_fractional)
        raise InputError(f"{name} has {quoted(values[value])} in row {row:,}; labels must be whole numbers or text.")
    names = distinct(meanings.names[~meanings.is_noise])
    warn_of_lookalikes(names, name)
    numbers = np.searchsorted(names, meanings.names).astype(np.int32)
    numbers[meanings.is_noise] = NOISE
    if isinstance(codes, PortionedCodes):
        codes = codes.through(numbers)
    else:
        _look_up_in_place(codes, numbers)
    noise_name = noise_value(noise_label)
    return Labels(codes, names, noise_label if noise_name is None else noise_name, first_line=first_line)


def without_rows(labels: Labels, omitted: Mask) -> Labels:
    """Mark rows as OMITTED. Clusters that are left empty vanish, and the others are renumbered."""
    codes = np.array(labels.codes)
    codes[omitted] = OMITTED
    # Two spare slots at the end let the negative codes index these tables too.
    survives = np.zeros(len(labels.names) + 2, dtype=bool)
    survives[codes] = True
    renumbered = np.cumsum(survives, dtype=np.int32) - 1
    renumbered[[NOISE, OMITTED]] = NOISE, OMITTED
    _look_up_in_place(codes, renumbered)
    return replace(labels, codes=codes, names=labels.names[survives[:-2]])


def _rows_with(codes: Indices | PortionedCodes, is_wanted: Mask) -> tuple[int, int, int]:
    """How many rows have one of these values, the first of them, and its value."""
    count, first = 0, (0, 0)
    for portion in portions_of(codes, _ROWS_PER_LOOKUP):
        rows = np.flatnonzero(is_wanted[own := portion.codes()])
        if len(rows) and not count:
            first = portion.rows.start + int(rows[0]), int(own[rows[0]])
        count += len(rows)
    return count, *first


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
