"""Columns of whole numbers that are, or may be, labels or ids rather than features. Judged on a sample of rows."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.inputs.matrices.floats import LARGEST_EXACT_INTEGER
from disco_dist.inputs.types import Labels

GIVEN_LABELS, LABELS, IDS = "the labels", "labels", "ids"

_SAMPLE_ROWS = 2**16
_SAMPLE_VALUES = 2**22
_FEWEST_ROWS = 5
_FEWEST_ROWS_FOR_IDS = 20  # fewer measurements are often distinct by chance
_LOWEST_LABEL = -3  # scikit-learn's HDBSCAN, for rows that are not finite
_UNLIKE_RANGE = 4
_MOST_COLUMNS_UNLIKE = 16  # more columns of whole numbers are pixels or counts, of any range
_ID_NAME = re.compile(r"(?i:#|id|idx|index|level_0|row[ _.]?(id|nr|num|number|names?)|.+[ _.]id)|.*[a-z]I[dD]")
_LABEL_NAME = re.compile(r"(?i:labels?|clusters?|cluster_id|class)")


def sample_rows(blocks: Iterable[Floats]) -> tuple[Array, Floats]:
    """Seeded rows from all over a table, which may be sorted by its labels, and their values."""
    rng, share, n_rows = np.random.default_rng(0), 1.0, 0
    kept: list[tuple[Array, Floats, Floats]] = []
    for block in blocks:
        lots = rng.random(len(block))
        drawn = np.flatnonzero(lots < share)
        kept.append((n_rows + drawn, lots[drawn], block[drawn]))
        n_rows += len(block)
        while share * n_rows > min(_SAMPLE_ROWS, _SAMPLE_VALUES // block.shape[1]):
            share /= 2
            kept = [(rows[lots < share], lots[lots < share], values[lots < share]) for rows, lots, values in kept]
    rows, _, values = map(np.concatenate, zip(*kept, strict=True))
    return rows, values


def is_whole(values: Floats) -> Array:
    """Per column. Missing values do not count."""
    return np.asarray(((values == np.rint(values)) | np.isnan(values)).all(axis=0))


def match_labellings(rows: Array, values: Floats, labellings: Iterable[Labels]) -> dict[int, str]:
    """GIVEN_LABELS for the columns that hold one of these, and LABELS for those that only have its groups."""
    found: dict[int, str] = {}
    for labels in labellings:
        if rows[-1] >= len(labels.codes):  # the caller refuses its length
            continue
        used, first, group = np.unique(labels.codes[rows], return_index=True, return_inverse=True)
        per_group, is_cluster = values[first], used >= 0
        names = _as_floats(labels.names[used[is_cluster]])
        expected = per_group[group]
        for column in np.flatnonzero(((expected == values) | (np.isnan(expected) & np.isnan(values))).all(axis=0)):
            if len(np.unique(per_group[:, column])) < len(used):
                continue
            if len(names) and np.array_equal(per_group[is_cluster, column], names):
                found[int(column)] = GIVEN_LABELS
            elif 1 < len(used) <= len(rows) / _FEWEST_ROWS:
                found.setdefault(int(column), LABELS)
    return found


def named_for_what_it_holds(name: str, values: Floats) -> str | None:
    """LABELS or IDS where the name says so of whole numbers that bear it out."""
    if is_label_name(name):
        return LABELS
    return IDS if is_id_name(name) and _are_distinct(values[~np.isnan(values)]) else None


def is_label_name(name: str) -> bool:
    return bool(_LABEL_NAME.fullmatch(name.strip()))


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name.strip()))


def resemblance(values: Floats) -> str | None:
    """LABELS for whole numbers as a clusterer gives them, and IDS for those that never repeat."""
    values = values[np.isfinite(values)]
    distinct = np.unique(values)
    if len(values) < _FEWEST_ROWS or len(distinct) < 2:
        return None
    if _are_distinct(values):
        return IDS if len(values) >= _FEWEST_ROWS_FOR_IDS or np.ptp(distinct) == len(values) - 1 else None
    lowest, highest = distinct[[0, -1]]
    # A sample may lack the lowest of very many clusters.
    is_filled = 0 <= lowest <= 1 + 10 * highest / len(values) and 2 * len(distinct) > min(highest, len(values))
    return LABELS if is_filled or (lowest >= _LOWEST_LABEL and -1 in distinct) else None


def stands_out(rows: Array, values: Floats, column: int, kind: str, others: Sequence[int]) -> bool:
    """In a table of whole numbers alone, whether a lookalike is unlike the others. If not, it is one of them."""
    own = values[:, column]
    if kind == IDS and not np.ptp(own - rows):
        return True
    if len(others) >= _MOST_COLUMNS_UNLIKE:
        return False
    lowest, highest = np.fmin.reduce(values), np.fmax.reduce(values)
    own_range, other_range = (highest - lowest)[column], np.fmax.reduce((highest - lowest)[others])
    if kind == IDS:
        return bool(own_range > _UNLIKE_RANGE * other_range or own_range == len(own) - 1)
    return bool(_UNLIKE_RANGE * own_range < other_range or (lowest[column] == -1 and (lowest[others] >= 0).any()))


def _are_distinct(values: Floats) -> bool:
    """Floats round the longest ids together, and nothing is counted in such numbers."""
    return len(np.unique(values)) == len(values) or bool((np.abs(values) >= LARGEST_EXACT_INTEGER).all())


def _as_floats(names: Array) -> Floats:
    try:
        return names.astype(np.float64)
    except (ValueError, OverflowError):
        return np.full(len(names), np.nan)
