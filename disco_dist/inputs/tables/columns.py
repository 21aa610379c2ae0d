"""Which columns of a table are features, and which are labels, when the user does not say."""

import logging
import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from disco_dist.errors import InputError
from disco_dist.inputs.messages import listing
from disco_dist.inputs.tables import lookalikes
from disco_dist.inputs.tables.arrow_values import is_numeric, is_text, numbers_or_nan, plain, texts_of
from disco_dist.inputs.tables.table import ArrowArray, Table, folded
from disco_dist.inputs.tables.text_values import is_meant_as_numbers, is_missing
from disco_dist.inputs.tables.vectors import holds_vectors
from disco_dist.inputs.types import Labels

logger = logging.getLogger(__name__)

_FIRST_VALUES = 200
# What pandas, R, readr, Polars and Spark call an index that had no name, once they have read it back.
_UNNAMED = re.compile(r"|unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.1")


def choose_features(table: Table, others: Sequence[int], labellings: Iterable[Labels], is_settled: bool) -> list[int]:
    """The columns of numbers but for `others`. What is left out is logged, and what is doubtful is an error.

    With `is_settled`, the user has said what to leave out, and doubtful columns are features.
    """
    candidates = [position for position in range(len(table.column_names)) if position not in others]
    first = _first_values(table, candidates)
    left_out = {
        position: kind for position in candidates if (kind := _other_kind(table, position, first.get(position)))
    }
    numbers = [position for position in candidates if position not in left_out]
    certain, doubtful, alike = _judge_whole_numbers(table, numbers, first, labellings)
    left_out |= certain
    features = [position for position in numbers if position not in left_out]
    if not features:
        raise InputError(f"{table.name} has no column of numbers to use as points; its columns are {table.listing()}.")
    if not is_settled:
        _refuse_doubtful(table, features, first, doubtful)
    for kind, names in _names_by_kind(table, left_out).items():
        if any(names) or kind != "empty":  # A separator at the end of each line is not worth a word.
            logger.warning("Left out of the points, as %s: %s; --columns chooses otherwise.", kind, listing(names))
    for kind, names in _names_by_kind(table, {} if is_settled else alike).items():
        logger.warning(
            "Used as features, though they may be %s: %s; --columns chooses otherwise.", kind, listing(names)
        )
    return features


def choose_labellings(table: Table) -> list[int]:
    """Every column but those that are empty or a frame's index."""
    return list(_label_candidates(table))


def choose_labels(table: Table) -> int:
    """The one column that can hold labels, or of several the one named so."""
    first = _label_candidates(table)
    if len(first) == 1:
        return next(iter(first))
    possible = [at for at, values in first.items() if not holds_vectors(values) and _is_whole(values)]
    named = [at for at in possible if lookalikes.is_label_name(table.column_names[at])]
    repeating = [at for at in possible if len(plain(first[at]).unique()) < len(first[at])]
    # Labels may well be distinct at first, so only a name that says so rules out a column of ids.
    unlike_ids = [at for at in possible if at in repeating or not lookalikes.is_id_name(table.column_names[at])]
    chosen = named or unlike_ids
    if len(chosen) != 1 or (not named and len(possible) < len(first)):
        raise InputError(
            f"{table.name} has the columns {table.listing()}; name the one that holds the labels with --label-column."
        )
    logger.info("The labels are %s.", table.describe(chosen[0]))
    return chosen[0]


def _label_candidates(table: Table) -> dict[int, ArrowArray]:
    if len(table.column_names) == 1:
        return {0: None}
    first = _first_values(table, [at for at in range(len(table.column_names)) if not _is_index(table, at)])
    if not first:
        raise InputError(f"{table.name} has no column of labels.")
    return dict(sorted(first.items()))


def _first_values(table: Table, positions: Sequence[int]) -> dict[int, ArrowArray]:
    """Of each column that has any, however far down they start."""
    first: dict[int, ArrowArray] = {}
    for batch in table.batches(positions) if positions else ():
        for position, column in zip(positions, batch, strict=True):
            if position not in first and len(present := _first_present(column)):
                first[position] = present
        if len(first) == len(positions):
            break
    return first


def _first_present(column: ArrowArray) -> ArrowArray:
    if column.null_count == len(column):
        return column.slice(0, 0)
    if pa.types.is_dictionary(column.type) or not is_text(plain(column).type):
        return column.drop_null().slice(0, _FIRST_VALUES)
    if present := _present_texts(plain(column).slice(0, _FIRST_VALUES)) or _present_texts(plain(column).unique()):
        return pa.array(present[:_FIRST_VALUES])
    return column.slice(0, 0)


def _present_texts(cells: ArrowArray) -> list[str]:
    return [text for text in map(str.strip, texts_of(cells)) if not is_missing(text)]


def _is_index(table: Table, position: int) -> bool:
    name = table.column_names[position]
    return name in table.index_names or bool(_UNNAMED.fullmatch(folded(name)) and (name or position == 0))


def _is_whole(values: ArrowArray) -> bool:
    return bool(lookalikes.is_whole(numbers_or_nan(values)))


def _other_kind(table: Table, position: int, first: ArrowArray | None) -> str | None:
    """What the column holds, unless that is numbers."""
    if first is None:
        return "empty"
    if _is_index(table, position):
        return "row numbers"
    if pa.types.is_dictionary(first.type) or position in table.category_positions:
        return "categories"
    if holds_vectors(first) or is_numeric(plain(first).type):
        return None
    if not is_text(plain(first).type):
        return "not numbers"
    return None if is_meant_as_numbers(texts_of(first)) else "text"


def _judge_whole_numbers(
    table: Table, numbers: list[int], first: dict[int, ArrowArray], labellings: Iterable[Labels]
) -> tuple[dict[int, str], dict[int, str], dict[int, str]]:
    """By position, the kind of the columns that are no features, may be none, and merely resemble such a kind."""
    whole = [position for position in numbers if not holds_vectors(first[position]) and _is_whole(first[position])]
    if not whole:
        return {}, {}, {}
    blocks = (np.column_stack([numbers_or_nan(column) for column in batch]) for batch in table.batches(whole))
    rows, values = lookalikes.sample_rows(blocks)
    stays_whole = lookalikes.is_whole(values)
    whole, values = np.array(whole)[stays_whole].tolist(), values[:, stays_whole]
    matches = lookalikes.match_labellings(rows, values, labellings)
    certain, doubtful, alike = dict[int, str](), dict[int, str](), dict[int, str]()
    for column, position in enumerate(whole):
        if matches.get(column) == lookalikes.GIVEN_LABELS:
            certain[position] = lookalikes.GIVEN_LABELS
        elif kind := lookalikes.named_for_what_it_holds(table.column_names[position], values[:, column]):
            certain[position] = kind
    remaining = [column for column, position in enumerate(whole) if position not in certain]
    for column in remaining if len(numbers) - len(certain) > 1 else ():
        position, others = whole[column], [other for other in remaining if other != column]
        if column in matches or lookalikes.is_id_name(table.column_names[position]):
            doubtful[position] = matches.get(column, lookalikes.IDS)
        elif not _is_boolean(first[position]) and (kind := lookalikes.resemblance(values[:, column])):
            is_unlike = len(whole) < len(numbers) or lookalikes.stands_out(rows, values, column, kind, others)
            (doubtful if is_unlike else alike)[position] = kind
    return certain, doubtful, alike


def _is_boolean(first: ArrowArray) -> bool:
    return str(first[0].as_py()).lower() in ("true", "false")


def _refuse_doubtful(table: Table, features: list[int], first: dict[int, ArrowArray], doubtful: dict[int, str]) -> None:
    for position in features:
        if holds_vectors(first[position]):
            if len(features) > 1:
                raise InputError(
                    f"{table.describe(position)} holds vectors, and other columns hold numbers too; "
                    "name the features with --columns."
                )
        elif is_text(plain(first[position]).type) and not table.is_text:
            raise InputError(
                f"{table.describe(position)} is text that looks like numbers; "
                "name the features with --columns, with or without it."
            )
    if doubtful:
        found = " and ".join(f"{kind} in {listing(names)}" for kind, names in _names_by_kind(table, doubtful).items())
        raise InputError(
            f"{table.name} seems to hold {found}, which as features would distort the score; name the features with "
            "--columns, or the columns to leave out with --exclude-columns (exclude_columns=), which may be empty."
        )


def _names_by_kind(table: Table, kinds: dict[int, str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for position, kind in sorted(kinds.items()):
        names.setdefault(kind, []).append(table.column_names[position])
    return names
