"""Reading one labelling, or several, from any form, and checking that it pairs with the points."""

import logging
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from disco_dist.arrays import Array, Indices
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs import limits
from disco_dist.inputs.forms import is_path, open_columns, table_if_structured
from disco_dist.inputs.labels.factorize import Factors, concatenate, factorize
from disco_dist.inputs.labels.label_codes import encode
from disco_dist.inputs.labels.portions import Portion, PortionedCodes, scan_portions
from disco_dist.inputs.limits import check_row_limit
from disco_dist.inputs.matrices.bundle import Bundle
from disco_dist.inputs.matrices.matrix import (
    Matrix,
    MemoryMatrix,
    SeekableMatrix,
    blocks_by_range,
    column_position,
    row_order_of,
)
from disco_dist.inputs.messages import counted, listing, quoted
from disco_dist.inputs.tables.lookalikes import ID_NAME
from disco_dist.inputs.tables.table import Batches, FileOptions, Table, as_names
from disco_dist.inputs.types import Labels, RowOrder
from disco_dist.kernels import threads
from disco_dist.storage.location import Location

logger = logging.getLogger(__name__)

_FEWEST_ROW_NAMES = 5


class _Reading(NamedTuple):
    noise_label: object
    files: FileOptions

    def scan(self, portions: Sequence[Portion]) -> tuple[PortionedCodes, Array]:
        with Runner.before_plan(self.files.client) as runner:
            return scan_portions(portions, runner)


def read_labels(
    labels: object, *, column: str | None = None, noise_label: object = -1, files: FileOptions = FileOptions()
) -> Labels:
    """Read a labelling and number its clusters.

    Parameters
    ----------
    labels
        An array, a list, a series, a data frame or a path. It is never changed.
    column
        Which column of a table, or which array of a .npz file or a Zarr group, holds the labels.
    noise_label
        The label that means noise, as a number or as text. NaN makes missing labels noise, and None nothing.
    """
    column, reading = None if column is None else str(column), _Reading(noise_label, files)
    opened = open_columns(
        labels, "labels", replace(files, wanted_names=as_names(column) or [], may_be_one_line=not column)
    )
    if isinstance(opened, Bundle):
        opened, column = _member_and_column(opened, column)
    opened = table_if_structured(opened)
    if isinstance(opened, Table):
        from disco_dist.inputs.tables.columns import choose_labels  # Only tables need Arrow.

        _check_rows(opened)
        position = choose_labels(opened) if column is None else opened.position(column)
        read = _from_table(opened, position, reading)
        if column is None and _names_rows(read) and ID_NAME.fullmatch(opened.column_names[position]):
            raise InputError(f"{opened.describe(position)} never repeats; name the labels with --label-column.")
    elif column is None:
        read = _from_vector(opened, reading, ", or choose a column with --label-column")
    else:
        read = _from_matrix(opened, column_position(opened, column), reading)
    if _names_rows(read):
        logger.warning("%s gives every point a cluster of its own, as row names would.", opened.name)
    return read


def read_labellings(
    source: object,
    *,
    columns: Sequence[str] | None = None,
    noise_label: object = -1,
    files: FileOptions = FileOptions(),
) -> Iterator[tuple[str, Labels]]:
    """Read named labellings one at a time: from a mapping, from columns, or the only one that `source` holds.

    A labelling is named by its key or column. One that has a file to itself takes the file's name.
    """
    columns, reading = as_names(columns), _Reading(noise_label, files)
    if isinstance(source, Mapping):
        keys = {str(key): key for key in source}
        for name in columns or keys:
            if name not in keys:
                raise InputError(f"There is no labelling {quoted(name)}; there are {listing(list(keys))}.")
            try:
                labels = read_labels(source[keys[name]], noise_label=noise_label, files=files)
            except InputError as error:
                raise InputError(f"Labelling {quoted(name)}: {error}") from error
            yield name, labels
        return

    own_name = None
    if columns is None and is_path(source):
        own_name = PurePosixPath(repr(Location.of(source)).replace(os.sep, "/").removesuffix(".gz")).stem
    opened = open_columns(source, "labels", replace(files, wanted_names=columns or [], may_be_one_line=not columns))
    if isinstance(opened, Bundle):
        members = columns or opened.labellings()
        if len(members) > 1 or columns:
            for member in members:
                yield member, _from_vector(opened.member(member), reading)
            return
        opened, own_name = opened.member(members[0]), own_name or members[0]
    opened = table_if_structured(opened)
    if isinstance(opened, Table):
        yield from _table_labellings(opened, columns, own_name, reading)
    elif columns is None and (_width(opened) == 1 or opened.shape[0] == 1):
        yield own_name or "labels", _from_vector(opened, reading)
    else:
        for position in [column_position(opened, name) for name in columns] if columns else range(_width(opened)):
            yield str(position), _from_matrix(opened, position, reading)


def check_pairing(
    labels: Labels, n_points: int, row_order: RowOrder | None, index: Any = None, name: str = "labels"
) -> None:
    """Refuse labels whose rows are not known to be those of the points."""
    n_labels, advice = len(labels.codes), ""
    if labels.first_line == "0" and n_labels - 1 == n_points:
        advice = " If the 0 in its first line is a header, as pandas writes it, give the column a name."
    elif labels.first_line is not None and n_labels + 1 == n_points:
        advice = " If its first line is a label and not a header, add a header."
    if n_labels != n_points:
        raise InputError(
            f"{name} has {counted(n_labels, 'row')} but points has {n_points:,}; pass one label per point.{advice}"
        )
    orders = [order for order in (row_order, labels.row_order) if order is not None]
    if orders and (len(orders) == 1 or orders[0].key != orders[1].key):
        order = orders[0]
        raise InputError(
            f"the files of {order.folder} have two orders, so its rows cannot be paired with others: where Dask reads "
            f"{quoted(order.natural)}, pandas and Arrow read {quoted(order.alphabetical)}. Say which holds with "
            "--file-order (file_order=): natural as in Dask, or alphabetical as in pandas and Arrow."
        )
    if _is_reordering(labels.index, index):
        raise InputError(
            f"{name} has the index of points in another order; "
            "pass labels.loc[points.index] to pair them by index, or labels.to_numpy() to pair them by position."
        )


def is_informative(index: Any) -> bool:
    """pandas' default index only counts rows, and says nothing about which they are."""
    if index is None:
        return False
    import pandas as pd

    return index.names != [None] or not index.equals(pd.RangeIndex(len(index)))


def _is_reordering(one: Any, other: Any) -> bool:
    if one is None or other is None or one.nlevels != other.nlevels or one.equals(other):
        return False
    return bool(one.is_unique and one.isin(other).all())


def _table_labellings(
    table: Table, columns: Sequence[str] | None, own_name: str | None, reading: _Reading
) -> Iterator[tuple[str, Labels]]:
    from disco_dist.inputs.tables.columns import choose_labellings

    _check_rows(table)
    positions = [table.position(name) for name in columns] if columns else choose_labellings(table)
    latest, n_found = None, 0  # one behind, since a file names its only labelling
    for position in positions:
        labels = _from_table(table, position, reading)
        if not columns and len(positions) > 1 and _names_rows(labels):
            logger.warning("Left out of the labellings, as ids: %s.", table.describe(position))
            continue
        if latest is not None:
            yield latest
        latest, n_found = (table.column_names[position], labels), n_found + 1
    if latest is not None:
        yield (own_name, latest[1]) if own_name and n_found == 1 else latest


def _names_rows(labels: Labels) -> bool:
    return len(labels.names) == len(labels.codes) >= _FEWEST_ROW_NAMES


def _member_and_column(bundle: Bundle, column: str | None) -> tuple[Matrix, str | None]:
    if column is None:
        return bundle.labels(), None
    if len(bundle.shapes) == 1 and column not in bundle.shapes and column.isdecimal():
        return bundle.labels(), column
    return bundle.member(column), None


def _width(matrix: Matrix) -> int:
    if len(matrix.shape) not in (1, 2) or 0 in matrix.shape[1:]:
        raise InputError(f"{matrix.name} has shape {matrix.shape}; pass one label per point.")
    return math.prod(matrix.shape[1:])


def _check_rows(table: Table) -> None:
    """Refuse at once where the length is known without reading."""
    check_row_limit(table.n_rows or 0, table.name)
    if table.n_rows == 0:
        raise InputError(f"{table.name} has no rows.")


def _from_vector(matrix: Matrix, reading: _Reading, advice: str = "") -> Labels:
    if _width(matrix) > 1 and matrix.shape[0] == 1:  # as MATLAB saves a vector
        check_row_limit(matrix.shape[1], matrix.name)
        matrix = MemoryMatrix(matrix.name, next(matrix.blocks()).T)
    if _width(matrix) > 1:
        raise InputError(f"{matrix.name} has shape {matrix.shape}; pass one label per point{advice}.")
    return _from_matrix(matrix, 0, reading)


def _from_matrix(matrix: Matrix, position: int, reading: _Reading) -> Labels:
    name = matrix.name if _width(matrix) == 1 else f"column {position} of {matrix.name}"
    check_row_limit(n_rows := matrix.shape[0], name)
    if n_rows > limits.MOST_ROWS_HELD and isinstance(matrix, SeekableMatrix) and matrix.is_portable:
        ranges = threads.slices(n_rows, matrix.chunk_rows * -(-limits.MOST_ROWS_HELD // 2 // matrix.chunk_rows))
        portions = [Portion(rows, partial(_read_range, matrix, rows, position, name)) for rows in ranges]
        labels = encode(*reading.scan(portions), name, reading.noise_label, is_text=False)
    else:
        factors = concatenate(_factorize_column(matrix.blocks(), position, name), name, n_rows)
        labels = encode(*factors, name, reading.noise_label, is_text=False)
    return replace(labels, row_order=row_order_of(matrix))


def _read_range(matrix: SeekableMatrix, rows: slice, position: int, name: str) -> Iterator[Factors]:
    return _factorize_column(blocks_by_range(matrix, rows), position, name)


def _factorize_column(blocks: Iterable[Array], position: int, name: str) -> Iterator[Factors]:
    return (factorize(block if block.ndim == 1 else block[:, position], name) for block in blocks)


def _from_table(table: Table, position: int, reading: _Reading) -> Labels:
    name = table.name if len(table.column_names) == 1 else table.describe(position)
    codes: Indices | PortionedCodes
    if (table.n_rows or 0) > limits.MOST_ROWS_HELD and table.portions:
        ends = accumulate(portion.n_rows or 0 for portion in table.portions)
        codes, values = reading.scan(
            [
                Portion(slice(end - (portion.n_rows or 0), end), partial(_read_column, portion.batches, position, name))
                for portion, end in zip(table.portions, ends, strict=True)
            ]
        )
    else:
        codes, values = concatenate(_read_column(table.batches, position, name), name, table.n_rows)
    labels = encode(codes, values, name, reading.noise_label, table.is_text)
    return replace(labels, index=table.index, row_order=table.row_order)


def _read_column(batches: Batches, position: int, name: str) -> Iterator[Factors]:
    from disco_dist.inputs.tables.arrow_values import factors_of

    return (factors_of(column, name) for (column,) in batches([position]))
