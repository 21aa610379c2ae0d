"""Which columns of a table are features, and which are labels, when the user does not say."""

import logging
import re
from collections.abc import Sequence

import pyarrow as pa

from disco_dist.errors import InputError
from disco_dist.inputs.arrow_values import is_numeric, is_text, is_vector, plain, texts_of
from disco_dist.inputs.cells import is_meant_as_numbers, is_missing, parse_number
from disco_dist.inputs.messages import listing
from disco_dist.inputs.table import ArrowArray, Table, folded

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 200
_FEWEST_ROWS_THAT_COUNT = 5
# What pandas, R, readr, Polars and Spark call an index that had no name, once they have read it back.
_UNNAMED = re.compile(r"|unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.1")
_IDENTIFIER = re.compile(r"(?i:#|id|idx|index|level_0|row[ _.]?(id|nr|num|number|names?)|.+[ _.]id)|.*[a-z]I[dD]")
_USUAL_LABEL_NAMES = ("label", "labels", "cluster", "clusters", "cluster_id", "class")


def choose_features(table: Table, label_positions: Sequence[int]) -> list[int]:
    """The columns of numbers. What is left out is logged, and what is doubtful is an error."""
    candidates = [position for position in range(len(table.column_names)) if position not in label_positions]
    samples = _samples(table, candidates)
    reasons = {position: _reason_to_skip(table, position, samples.get(position)) for position in candidates}
    features = [position for position in candidates if reasons[position] is None]
    if not features:
        raise InputError(f"{table.name} has no column of numbers to use as points; its columns are {table.listing()}.")
    if len(features) > 1:
        _refuse_doubtful(table, features, samples)
    for reason in dict.fromkeys(filter(None, reasons.values())):
        names = [table.column_names[position] for position in candidates if reasons[position] == reason]
        if any(names) or reason != "empty":  # A separator at the end of each line is not worth a word.
            logger.warning("Left out of the points, as %s: %s; --columns chooses otherwise.", reason, listing(names))
    for position in features:
        if _IDENTIFIER.fullmatch(table.column_names[position].strip()):
            logger.warning("Using %s as a feature; --columns chooses otherwise.", table.describe(position))
    return features


def choose_labellings(table: Table) -> list[int]:
    """Every column but those that are empty or number the rows."""
    positions = range(len(table.column_names))
    if len(positions) == 1:
        return [0]
    samples = _samples(table, positions)
    candidates = [position for position in samples if not _numbers_rows(table, position, samples[position])]
    if not candidates:
        raise InputError(f"{table.name} has no column of labels.")
    return sorted(candidates)


def choose_labels(table: Table) -> int:
    candidates = choose_labellings(table)
    if len(candidates) > 1:
        candidates = [position for position in candidates if folded(table.column_names[position]) in _USUAL_LABEL_NAMES]
    if len(candidates) != 1:
        raise InputError(
            f"{table.name} has the columns {table.listing()}; name the one that holds the labels with --label-column."
        )
    return candidates[0]


def _samples(table: Table, positions: Sequence[int]) -> dict[int, ArrowArray]:
    """The first values of each column that has any, however far down they start."""
    samples: dict[int, ArrowArray] = {}
    for batch in table.batches(positions) if positions else ():
        for position, column in zip(positions, batch, strict=True):
            if position not in samples and len(present := _first_present(column)):
                samples[position] = present
        if len(samples) == len(positions):
            break
    return samples


def _first_present(column: ArrowArray) -> ArrowArray:
    if column.null_count == len(column):
        return column.slice(0, 0)
    if pa.types.is_dictionary(column.type) or not is_text(plain(column).type):
        return column.drop_null().slice(0, _SAMPLE_ROWS)
    for cells in (plain(column).slice(0, _SAMPLE_ROWS), plain(column).unique()):
        if present := [text for text in map(str.strip, texts_of(cells)) if not is_missing(text)]:
            return pa.array(present[:_SAMPLE_ROWS])
    return column.slice(0, 0)


def _reason_to_skip(table: Table, position: int, sample: ArrowArray | None) -> str | None:
    if sample is None:
        return "empty"
    if _numbers_rows(table, position, sample):
        return "row numbers"
    if folded(table.column_names[position]) in _USUAL_LABEL_NAMES:
        return "labels"  # As a feature, they would flatter the very clustering that they record.
    if pa.types.is_dictionary(sample.type):
        return "categories"
    kind = plain(sample).type
    if not is_text(kind):
        return None if is_numeric(kind) or is_vector(kind) else "not numbers"
    if not is_meant_as_numbers(texts_of(sample)):
        return "text"
    if not table.is_text:
        raise InputError(
            f"{table.describe(position)} is text that looks like numbers; "
            "name the features with --columns, with or without it."
        )
    return None


def _numbers_rows(table: Table, position: int, sample: ArrowArray) -> bool:
    """Whether the column's name, and nothing in its values, says that it identifies rows."""
    name = table.column_names[position]
    if name in table.index_names:
        return True
    if _UNNAMED.fullmatch(folded(name)) and (name or position == 0):
        return True
    values = _whole_numbers(sample) if _IDENTIFIER.fullmatch(name.strip()) else None
    return values is not None and len(set(values)) == len(values)


def _whole_numbers(sample: ArrowArray) -> list[int] | None:
    if pa.types.is_integer(sample.type):
        return list(sample.to_pylist())
    if not is_text(sample.type):
        return None
    numbers = [parse_number(text) for text in texts_of(sample)]
    whole = [int(number) for number in numbers if number is not None and number == number.to_integral_value()]
    return whole if len(whole) == len(numbers) else None


def _refuse_doubtful(table: Table, features: list[int], samples: dict[int, ArrowArray]) -> None:
    for position in features:
        if is_vector(plain(samples[position]).type):
            raise InputError(
                f"{table.describe(position)} holds vectors, and other columns hold numbers too; "
                "name the features with --columns."
            )
        # The first few values settle nearly every column, which matters where there are thousands.
        if _whole_numbers(samples[position][:2]) not in ([0, 1], [1, 2]):
            continue
        values = _whole_numbers(samples[position]) or []
        is_long_enough = len(values) >= _FEWEST_ROWS_THAT_COUNT
        if is_long_enough and values == list(range(values[0], values[0] + len(values))):
            raise InputError(
                f"{table.describe(position)} counts {values[0]}, {values[1]}, {values[2]} like a row number; "
                "name the features with --columns, with or without it."
            )
