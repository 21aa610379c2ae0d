"""Reading one labelling, or several, from any form."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from disco_dist.errors import InputError
from disco_dist.inputs.bundle import Bundle
from disco_dist.inputs.encoding import check_length, encode
from disco_dist.inputs.factorize import factorize
from disco_dist.inputs.forms import open_input, table_if_structured
from disco_dist.inputs.limits import check_row_limit
from disco_dist.inputs.matrix import Matrix, column_position
from disco_dist.inputs.messages import listing, quoted
from disco_dist.inputs.table import Table, as_names
from disco_dist.inputs.types import Labels
from disco_dist.storage.location import Location


def read_labels(
    labels: object, *, column: str | None = None, noise_label: object = -1, n_rows: int | None = None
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
    n_rows
        The number of points, which the labels must match.
    """
    column = None if column is None else str(column)
    opened = open_input(labels, "labels", as_names(column) or [])
    if isinstance(opened, Bundle):
        opened, column = _member_and_column(opened, column)
    opened = table_if_structured(opened)
    if isinstance(opened, Table):
        from disco_dist.inputs.columns import choose_labels  # Only tables need Arrow.

        _check_rows(opened, n_rows)
        position = choose_labels(opened) if column is None else opened.position(column)
        return _from_table(opened, position, noise_label, n_rows)
    if column is None and _width(opened) > 1:
        raise InputError(
            f"{opened.name} has shape {opened.shape}; pass one label per point, or choose a column with --label-column."
        )
    return _from_matrix(opened, 0 if column is None else column_position(opened, column), noise_label, n_rows)


def read_labellings(
    source: object, *, columns: Sequence[str] | None = None, noise_label: object = -1, n_rows: int | None = None
) -> Iterator[tuple[str, Labels]]:
    """Read named labellings one at a time: from a mapping, from columns, or the only one that `source` holds.

    A labelling is named by its key or column. One that has a file to itself takes the file's name.
    """
    columns = as_names(columns)
    if isinstance(source, Mapping):
        keys = {str(key): key for key in source}
        for name in columns or keys:
            if name not in keys:
                raise InputError(f"There is no labelling {quoted(name)}; there are {listing(list(keys))}.")
            try:
                labels = read_labels(source[keys[name]], noise_label=noise_label, n_rows=n_rows)
            except InputError as error:
                raise InputError(f"Labelling {quoted(name)}: {error}") from error
            yield name, labels
        return

    own_name = None
    if columns is None and isinstance(source, str | os.PathLike | Location):
        own_name = PurePosixPath(repr(Location.of(source)).removesuffix(".gz")).stem
    opened = open_input(source, "labels", columns or [])
    if isinstance(opened, Bundle):
        members = columns or opened.labellings()
        if len(members) > 1 or columns:
            for member in members:
                yield member, _from_vector(opened.member(member), noise_label, n_rows)
            return
        opened, own_name = opened.member(members[0]), own_name or members[0]
    opened = table_if_structured(opened)
    if isinstance(opened, Table):
        from disco_dist.inputs.columns import choose_labellings

        _check_rows(opened, n_rows)
        positions = [opened.position(name) for name in columns] if columns else choose_labellings(opened)
        for position in positions:
            name = own_name if own_name and len(positions) == 1 else opened.column_names[position]
            yield name, _from_table(opened, position, noise_label, n_rows)
    elif columns is None and _width(opened) == 1:
        yield own_name or "labels", _from_matrix(opened, 0, noise_label, n_rows)
    else:
        for position in [column_position(opened, name) for name in columns] if columns else range(_width(opened)):
            yield str(position), _from_matrix(opened, position, noise_label, n_rows)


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


def _check_rows(table: Table, n_rows: int | None) -> None:
    """Refuse at once where the length is known without reading."""
    if table.n_rows is not None:
        check_row_limit(table.n_rows, table.name)
        check_length(table.n_rows, n_rows)
    if table.n_rows == 0:
        raise InputError(f"{table.name} has no rows.")


def _from_vector(matrix: Matrix, noise_label: object, n_rows: int | None) -> Labels:
    if _width(matrix) > 1:
        raise InputError(f"{matrix.name} has shape {matrix.shape}; pass one label per point.")
    return _from_matrix(matrix, 0, noise_label, n_rows)


def _from_matrix(matrix: Matrix, position: int, noise_label: object, n_rows: int | None) -> Labels:
    name = matrix.name if _width(matrix) == 1 else f"column {position} of {matrix.name}"
    check_row_limit(matrix.shape[0], name)
    check_length(matrix.shape[0], n_rows)
    blocks = (factorize(block if block.ndim == 1 else block[:, position], name) for block in matrix.blocks())
    return encode(blocks, name, noise_label, matrix.shape[0], is_text=False)


def _from_table(table: Table, position: int, noise_label: object, n_rows: int | None) -> Labels:
    from disco_dist.inputs.arrow_values import factors_of

    name = table.name if len(table.column_names) == 1 else table.describe(position)
    blocks = (factors_of(column, name) for (column,) in table.batches([position]))
    return replace(encode(blocks, name, noise_label, n_rows, table.is_text), index=table.index)
