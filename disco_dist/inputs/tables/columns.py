"""Which columns of a table are features, and which are labels, when the user does not say."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from disco_dist.errors import InputError, logger
from disco_dist.inputs.labels.labellings import Labels
from disco_dist.inputs.limits import check_size
from disco_dist.inputs.messages import listing
from disco_dist.inputs.tables import lookalikes
from disco_dist.inputs.tables.arrow_values import holds_vectors, is_numeric, is_text, numbers_or_nan, plain, texts_of
from disco_dist.inputs.tables.table import ArrowArray, Table, folded
from disco_dist.inputs.tables.text_values import is_meant_as_numbers, is_missing

_FIRST_VALUES = 200
# What pandas, R, readr, Polars and Spark call an index that had no name, once they have read it back.
_UNNAMED = re.compile(r"|unnamed: 0(\.\d+)?|__index_level_\d+__|__null_dask_index__|\.\.\.1")


def choose_features(
    table: Table,
    columns: Sequence[str] | None,
    excluded: Sequence[str] | None,
    label_columns: Sequence[str],
    labellings: Iterable[Labels],
) -> list[int]:
    """Find the named `columns`, or else those of numbers. What is left out is logged, and a doubt is an error."""
    check_size(table.name, table.n_rows)
    if table.doubt:
        raise InputError(table.doubt)
    # A label column may well be absent: the labels can come from another file.
    others = {position for name in label_columns for position in table.matches(name)}
    if columns is not None:
        positions = list(map(table.position, columns))
        for position in others.intersection(positions):
            raise InputError(f"{table.describe(position)} holds the labels, so it cannot be in --columns too.")
        return positions
    others.update(map(table.position, excluded or ()))
    candidates = [position for position in range(len(table.column_names)) if position not in others]
    check_size(table.name, n_columns=len(candidates) or None)
    first = first_values(table, candidates)
    kinds: dict[str | None, list[int]] = {}
    for position in candidates:
        kinds.setdefault(_other_kind(table, position, first.get(position)), []).append(position)
    if not (features := kinds.pop(None, [])):
        raise InputError(f"{table.name} has no column of numbers to use as points; its columns are {table.listing()}.")
    if excluded is None:
        _refuse_doubtful_types(table, features, first)
        _refuse_doubtful_values(table, features, first, labellings)
    for kind, positions in kinds.items():
        names = [table.column_names[position] for position in positions]
        if any(names) or kind != "empty":  # A separator at the end of each line is not worth a word.
            logger.warning("Left out of the points, as %s: %s; --columns chooses otherwise.", kind, listing(names))
    return features


def choose_labels(table: Table) -> int:
    """Find the one column that can hold labels, or of several the one named so."""
    first = label_candidates(table)
    if len(first) == 1:
        return next(iter(first))
    possible = [at for at, values in first.items() if not holds_vectors(values) and _is_whole(values)]
    named = [at for at in possible if lookalikes.LABEL_NAME.fullmatch(table.column_names[at].strip())]
    # Labels may well be distinct at first, so only a name that says so rules out a column of ids.
    ids = [at for at in possible if lookalikes.ID_NAME.fullmatch(table.column_names[at].strip())]
    chosen = named or [at for at in possible if at not in ids or len(plain(first[at]).unique()) < len(first[at])]
    if len(chosen) != 1 or (not named and len(possible) < len(first)):
        raise InputError(
            f"{table.name} has the columns {table.listing()}; name the one that holds the labels with --label-column."
        )
    logger.info("The labels are %s.", table.describe(chosen[0]))
    return chosen[0]


def label_candidates(table: Table) -> dict[int, ArrowArray]:
    """Return the first values of every column but those that are empty or a frame's index."""
    first = first_values(table, [at for at in range(len(table.column_names)) if not _is_index(table, at)])
    if not first:
        raise InputError(f"{table.name} has no column of labels.")
    return dict(sorted(first.items()))


def first_values(table: Table, positions: Sequence[int]) -> dict[int, ArrowArray]:
    """Read the first values of each of these columns that has any, however far down they start."""
    first: dict[int, ArrowArray] = {}
    for batch in table.batches(positions) if positions else ():
        for position, column in zip(positions, batch, strict=True):
            if position not in first and column.null_count < len(column) and len(present := _first_present(column)):
                first[position] = present
        if len(first) == len(positions):
            break
    return first


def _first_present(column: ArrowArray) -> ArrowArray:
    if pa.types.is_dictionary(column.type) or not is_text(plain(column).type):
        return column.drop_null().slice(0, _FIRST_VALUES)
    present = _present_texts(plain(column).slice(0, _FIRST_VALUES)) or _present_texts(plain(column).unique())
    return pa.array(present[:_FIRST_VALUES])


def _present_texts(cells: ArrowArray) -> list[str]:
    return [text for text in map(str.strip, texts_of(cells)) if not is_missing(text)]


def _is_index(table: Table, position: int) -> bool:
    name = table.column_names[position]
    return name in table.index_names or bool(_UNNAMED.fullmatch(folded(name)) and (name or position == 0))


def _is_whole(values: ArrowArray) -> bool:
    return bool(lookalikes.is_whole(numbers_or_nan(values)))


def _other_kind(table: Table, position: int, first: ArrowArray | None) -> str | None:
    """Tell what the column holds by its name or type, unless that is features."""
    if first is None:
        return "empty"
    if _is_index(table, position):
        return "row numbers"
    if pa.types.is_dictionary(first.type) or position in table.category_positions:
        return "categories"
    if position in table.geometry_positions or holds_vectors(first):
        return None
    if not is_numeric(kind := plain(first).type) and not (is_text(kind) and is_meant_as_numbers(texts_of(first))):
        return "text" if is_text(kind) else "not numbers"
    for role, pattern in (("labels", lookalikes.LABEL_NAME), ("ids", lookalikes.ID_NAME)):
        if pattern.fullmatch(table.column_names[position].strip()):
            return f"named like {role}" if all(_is_whole(column) for (column,) in table.batches([position])) else None
    return None


def _refuse_doubtful_types(table: Table, features: list[int], first: dict[int, ArrowArray]) -> None:
    for position in features:
        is_geometry = position in table.geometry_positions
        if is_geometry or holds_vectors(first[position]):
            is_doubtful = len(features) > 1
            doubt = f"holds {'a geometry' if is_geometry else 'vectors'}, and other columns hold numbers too"
        else:
            is_doubtful = is_text(plain(first[position]).type) and not table.is_text
            doubt = "is text that looks like numbers"
        if is_doubtful:
            raise InputError(f"{table.describe(position)} {doubt}; name the features with --columns.")


def _refuse_doubtful_values(
    table: Table, features: list[int], first: dict[int, ArrowArray], labellings: Iterable[Labels]
) -> None:
    if len(features) == 1 or not (whole := [position for position in features if _is_whole(first[position])]):
        return
    blocks = (np.column_stack([numbers_or_nan(column) for column in batch]) for batch in table.batches(whole))
    sample = lookalikes.RowSample.of(blocks)
    has_fractions = len(whole) < len(features) or not lookalikes.is_whole(sample.values).all()
    doubts = lookalikes.doubts_of(sample, has_fractions)
    booleans = {at for at in whole if str(first[at][0].as_py()).lower() in ("true", "false")}
    facts = {whole[column]: fact for column, fact in doubts.items() if whole[column] not in booleans}
    for column in np.flatnonzero(lookalikes.repeats_a_labelling(sample, labellings, has_fractions)):
        facts[whole[column]] = lookalikes.GROUPS
    lookalikes.refuse_doubts(table.name, {table.column_names[position]: facts[position] for position in sorted(facts)})
