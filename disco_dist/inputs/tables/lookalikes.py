"""Columns of whole numbers that may be labels or ids: their names, and the facts that raise a doubt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Mask, end_to_end
from disco_dist.errors import InputError
from disco_dist.inputs.labels.labellings import Labels
from disco_dist.inputs.matrices.matrix import Matrix
from disco_dist.inputs.matrices.matrix_points import Conversion
from disco_dist.inputs.messages import listing
from disco_dist.inputs.tables.text_values import LARGEST_EXACT_INTEGER

GROUPS = "that group the rows exactly as the labels do"
LABEL_NAME = re.compile(r"(?i:labels?|clusters?|cluster_id|class)")
ID_NAME = re.compile(r"(?i:#|id|idx|index|level_0|row[ _.]?(id|nr|num|number|names?)|.+[ _.]id)|.*[a-z]I[dD]")

_SAMPLE_ROWS = 2**16
_SAMPLE_VALUES = 2**22
_FIRST_ROWS = 64
_FEWEST_ROWS = 5
_FEWEST_ROWS_BEYOND_CHANCE = 20
_FARTHEST_FIRST_CODE = 3  # from zero: HDBSCAN has -3, and a selection of rows may lack the first clusters
_ALIKE_RANGES = 4
_MOST_CLUSTERINGS = 16  # more columns of codes are pixels or counts


class RowSample(NamedTuple):
    """A seeded sample from all over some columns, since they may be sorted, and the extremes of all their rows."""

    rows: Array
    values: Floats
    lowest: Floats
    highest: Floats
    n_rows: int

    @classmethod
    def of(cls, blocks: Iterable[Floats]) -> RowSample:
        rng, share, n_rows = np.random.default_rng(0), 1.0, 0
        lowest = highest = np.array(np.nan)
        kept: list[tuple[Array, Floats, Floats]] = []
        for block in blocks:
            block = np.where(np.isfinite(block), block, np.nan)
            lowest, highest = np.fmin(lowest, np.fmin.reduce(block)), np.fmax(highest, np.fmax.reduce(block))
            lots = rng.random(len(block))
            drawn = np.flatnonzero(lots < share)
            kept.append((n_rows + drawn, lots[drawn], block[drawn]))
            n_rows += len(block)
            while share * n_rows > min(_SAMPLE_ROWS, _SAMPLE_VALUES // block.shape[1]):
                share /= 2
                kept = [(rows[lots < share], lots[lots < share], values[lots < share]) for rows, lots, values in kept]
        rows, _, values = end_to_end(kept)
        return cls(rows, values, lowest, highest, n_rows)


def is_whole(values: Floats) -> Array:
    """Tell which columns hold whole numbers. Missing values do not count; a float beyond 64 bits is a measurement."""
    return np.asarray((((values == np.rint(values)) & (np.abs(values) <= 2.0**64)) | ~np.isfinite(values)).all(axis=0))


def _has_groups_of(sample: RowSample, labels: Labels) -> Mask:
    """Tell in which columns two rows have the same value just when they have the same label."""
    if sample.rows[-1] >= len(labels.codes):  # the caller refuses its length
        return np.zeros(sample.values.shape[1], dtype=bool)
    _, first, group = np.unique(labels.codes[sample.rows], return_index=True, return_inverse=True)
    values = np.nan_to_num(sample.values, nan=0.5)  # noise may be written as a missing value
    ordered = np.sort(values[first], axis=0)
    return np.asarray((values[first][group] == values).all(axis=0) & (ordered[1:] > ordered[:-1]).all(axis=0))


def repeats_a_labelling(sample: RowSample, labellings: Iterable[Labels], has_fractions: bool) -> Mask:
    """Tell which columns have a labelling's groups. One group, one per row, or a toy example proves nothing."""
    found = np.zeros(sample.values.shape[1], dtype=bool)
    for labels in labellings if has_fractions or sample.n_rows >= _FEWEST_ROWS_BEYOND_CHANCE else ():
        found |= _has_groups_of(sample, labels)
    for column in np.flatnonzero(found):
        found[column] = 1 < len(np.unique(sample.values[:, column])) < len(sample.rows)
    return np.asarray(found & is_whole(sample.values))


def doubts_of(sample: RowSample, has_fractions: bool) -> dict[int, str]:
    """Describe, by column of the sample, what its values have in common with ids or a clustering."""
    varies = sample.lowest < sample.highest
    ranges = (sample.highest - sample.lowest)[varies]
    are_alike = not has_fractions and ranges.max(initial=0) <= _ALIKE_RANGES * ranges.min(initial=np.inf)
    doubts, codes = {}, {}
    for column in np.flatnonzero(is_whole(sample.values)).tolist():
        values = sample.values[~np.isnan(sample.values[:, column]), column]
        distinct, lowest, highest = np.unique(values), sample.lowest[column], sample.highest[column]
        if len(values) < _FEWEST_ROWS:
            continue
        if np.abs(values).min() >= LARGEST_EXACT_INTEGER:  # Floats round these together, so repeats cannot be told.
            doubts[column] = "of 16 digits or more"
        elif len(distinct) == len(values) and highest - lowest + 1 in (sample.n_rows, len(values)):
            doubts[column] = "that count the rows"
        elif len(distinct) == len(values):
            if len(values) >= _FEWEST_ROWS_BEYOND_CHANCE and not are_alike:
                doubts[column] = f"that never repeat in {len(values):,} rows"
        elif abs(lowest) <= _FARTHEST_FIRST_CODE and varies[column]:
            # A sample shows no more numbers than it has rows, however many the column uses.
            is_filled = highest < 2 * sample.n_rows and 2 * len(distinct) > min(highest, len(values))
            if is_filled or -1 in distinct:
                codes[column] = f"from {lowest:,.0f} to {highest:,.0f}"
    are_ratings = are_alike and len(np.unique(sample.lowest[varies])) == 1
    are_pixels = not has_fractions and len(codes) > _MOST_CLUSTERINGS
    return doubts if are_ratings or are_pixels else doubts | codes


def refuse_stacked_labels(matrix: Matrix, positions: Sequence[int], labellings: Iterable[Labels]) -> None:
    """Refuse columns of an array that repeat a labelling. Its first rows clear most, so it is seldom read whole."""

    def sample(columns: Sequence[int], blocks: Iterable[Array]) -> RowSample:
        to_floats = Conversion(matrix.name, np.dtype(np.float64), len(columns), tuple(columns), may_round=True)
        return RowSample.of(map(to_floats, blocks))

    n_first = min(_FIRST_ROWS, matrix.shape[0])
    first = sample(positions, [matrix.read(0, n_first) if matrix.is_seekable else next(matrix.blocks())[:n_first]])
    if not (are_whole := is_whole(first.values)).any():
        return
    is_suspect = are_whole & np.any([_has_groups_of(first, labels) for labels in labellings], axis=0)
    if suspects := list(compress(positions, is_suspect)):
        found = repeats_a_labelling(sample(suspects, matrix.blocks()), labellings, not are_whole.all())
        refuse_doubts(matrix.name, {str(column): GROUPS for column in compress(suspects, found)})


def refuse_doubts(name: str, facts: Mapping[str, str]) -> None:
    """Raise one error for all the facts that put columns in doubt, which are keyed by the columns' names."""
    columns: dict[str, list[str]] = {}
    for column, fact in facts.items():
        columns.setdefault(fact, []).append(column)
    if found := [f"{fact} in column{'s' * (len(names) > 1)} {listing(names)}" for fact, names in columns.items()]:
        raise InputError(
            f"{name} has whole numbers {', and '.join(found)}, as labels or ids would; name the features with "
            "--columns, or the others with --exclude-columns (exclude_columns=). An empty list there takes them all."
        )
