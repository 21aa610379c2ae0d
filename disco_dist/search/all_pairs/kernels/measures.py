"""Reduced distances from a few queries to a slab of targets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.jit import borrowing, inlined, kernel
from disco_dist.kernels.norms import Norm
from disco_dist.kernels.simd import lane_count, term

# A distance below this share of its terms has lost digits by cancellation, and is measured again by differences.
CANCELLED = 1e-3
CACHED_TARGETS = 512

# Fills a tile with the distances from these rows of the queries.
Measure = Callable[[Any, slice, Floats], None]


class _Rows(NamedTuple):
    values: Floats
    columns: Indices
    starts: Array


class _Postings(NamedTuple):
    """The targets by column."""

    columns: Indices  # those in use, ascending
    starts: Array
    rows: Indices
    values: Floats
    lengths: Floats


def sparse_measure(targets: Any, _rows: Indices, norm: Norm) -> Measure:
    """Distances between sparse rows: their reduced lengths, less what their shared columns take off."""
    order = np.argsort(targets.columns, kind="stable")
    columns, starts = np.unique(targets.columns[order], return_index=True)
    lengths = targets.sums(norm.terms(targets.values))
    rows = targets.row_of_value[order].astype(np.int32)
    postings = _Postings(columns, np.append(starts, len(order)), rows, targets.values[order], lengths)
    own = _Rows(targets.values, targets.columns, targets.starts)

    def measure(queries: Any, rows: slice, tile: Floats) -> None:
        _sparse(_Rows(queries.values, queries.columns, queries.starts), rows.start, own, postings, norm, tile)

    return measure


def hamming_measure(targets: Array, _rows: Indices, _norm: Norm) -> Measure:
    by_column, words = np.ascontiguousarray(targets.T), _as_words(targets)
    by_word = None if words is None else np.ascontiguousarray(words.T)

    def measure(queries: Array, rows: slice, tile: Floats) -> None:
        if by_word is not None and (asking := _as_words(queries[rows])) is not None:
            _differing_bits(asking, by_word, len(by_column), tile)
        else:
            _differing_values(np.array(queries[rows]), by_column, tile)

    return measure


def _as_words(rows: Array) -> Array | None:
    """The rows with 64 columns to a word, if all values are 0 or 1."""
    if not ((is_set := rows == 1) | (rows == 0)).all():
        return None
    packed = np.zeros((len(rows), -(-rows.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-rows.shape[1] // 8)] = np.packbits(is_set, axis=1)
    return packed.view(np.int64)


def given_measure(_targets: Array, target_rows: Indices, _norm: Norm) -> Measure:
    """Distances read from the queries' rows. The matrix omits no row, so the targets are a run of its columns."""

    def measure(queries: Array, rows: slice, tile: Floats) -> None:
        tile[:] = queries[rows, target_rows[0] : target_rows[-1] + 1]

    return measure


# By a metric's `measure`. Each takes a slab of targets, their input rows, and the metric's norm.
MEASURES: dict[str, Callable[[Any, Indices, Norm], Measure]] = {
    "sparse": sparse_measure,
    "hamming": hamming_measure,
    "given": given_measure,
}


@inlined
def _by_differences(these: _Rows, row: int, those: _Rows, other: int, norm: Norm) -> float:
    total, here, there = 0.0, these.starts[row], those.starts[other]
    while here < these.starts[row + 1] or there < those.starts[other + 1]:
        mine = these.columns[here] if here < these.starts[row + 1] else 2**31
        theirs = those.columns[there] if there < those.starts[other + 1] else 2**31
        one, another = these.values[here] if mine <= theirs else 0.0, those.values[there] if theirs <= mine else 0.0
        total += term(one - another, norm)
        here, there = here + (mine <= theirs), there + (theirs <= mine)
    return total


@inlined
def _place_of(ascending: Indices, value: int) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low if low < len(ascending) and ascending[low] == value else -1


@borrowing
def _sparse(queries: _Rows, first: int, targets: _Rows, postings: _Postings, norm: Norm, tile: Floats) -> None:
    rows, values, lengths = postings.rows, postings.values, postings.lengths
    for line in range(len(tile)):
        row, distances, own = first + line, tile[line], 0.0
        for entry in range(queries.starts[row], queries.starts[row + 1]):
            own += term(queries.values[entry], norm)
        for target in range(len(lengths)):
            distances[target] = own + lengths[target]
        for entry in range(queries.starts[row], queries.starts[row + 1]):
            column, value = _place_of(postings.columns, queries.columns[entry]), queries.values[entry]
            if column < 0:
                continue
            sharing = range(np.uint64(postings.starts[column]), np.uint64(postings.starts[column + 1]))
            if norm.is_squared:  # outside the loop, which otherwise computes both
                for posting in sharing:
                    distances[np.uint32(rows[posting])] -= 2 * value * values[posting]
                continue
            for posting in sharing:
                other = values[posting]
                distances[np.uint32(rows[posting])] -= abs(value) + abs(other) - abs(value - other)
        n_cancelled = 0
        for target in range(len(lengths)):
            n_cancelled += distances[target] < CANCELLED * (own + lengths[target])
        for target in range(len(lengths) if n_cancelled else 0):
            if distances[target] < CANCELLED * (own + lengths[target]):
                distances[target] = _by_differences(queries, row, targets, target, norm)


@borrowing
def _differing_bits(queries: Array, by_word: Array, n_columns: int, tile: Floats) -> None:
    for line in range(len(tile)):
        distances = tile[line]
        for word in range(len(by_word)):
            bits, others = queries[line, word], by_word[word]
            for target in range(len(distances)):
                distances[target] = (distances[target] if word else 0.0) + lane_count(others[target] ^ bits)
        for target in range(len(distances)):
            distances[target] /= n_columns


@kernel
def _differing_values(queries: Array, by_column: Array, tile: Floats) -> None:
    counts = np.empty(CACHED_TARGETS, np.int32)
    for start in range(0, tile.shape[1], CACHED_TARGETS):
        size = min(CACHED_TARGETS, tile.shape[1] - start)
        for line in range(len(tile)):
            counts[:] = 0
            for column in range(len(by_column)):
                value, others = queries[line, column], by_column[column, start:]
                for target in range(size):
                    counts[target] += others[target] != value
            distances = tile[line, start:]
            for target in range(size):
                distances[target] = counts[target] / len(by_column)
