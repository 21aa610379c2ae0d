"""Reading one labelling, or several, from any form. Each is a column of a table, or of an array taken as one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap

from disco_dist.errors import InputError, logger, naming
from disco_dist.execution.process import retried
from disco_dist.inputs import limits
from disco_dist.inputs.forms import open_columns, table_if_structured
from disco_dist.inputs.labels.factors import Factors, concatenate, factorize, scan_portions
from disco_dist.inputs.labels.label_codes import encode
from disco_dist.inputs.labels.labellings import Labels
from disco_dist.inputs.matrices.matrix import Bundle, Matrix, MemoryMatrix
from disco_dist.inputs.messages import listing, quoted
from disco_dist.inputs.tables.lookalikes import ID_NAME
from disco_dist.inputs.tables.table import Batch, FileOptions, Table, TablePortion, as_names
from disco_dist.kernels import threads

_FEWEST_ROW_NAMES = 5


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
        The label that means noise, as a number or as text. NaN adds missing labels to -1, and None is no label.
    """
    return retried(partial(_read_labels, labels, None if column is None else str(column), noise_label, files))


def _read_labels(labels: object, column: str | None, noise_label: object, files: FileOptions) -> Labels:
    opened = _open(labels, as_names(column), files)
    if isinstance(opened, Bundle):
        if column is None or (len(opened.shapes) == 1 and column not in opened.shapes and column.isdecimal()):
            opened = opened.labels()
        else:
            opened, column = opened.member(column), None
    table = _as_table(opened := table_if_structured(opened), may_be_one_row=column is None)
    if column is not None or len(table.column_names) == 1:
        position = 0 if column is None else table.position(column)
    elif isinstance(opened, Matrix):
        raise InputError(
            f"{opened.name} has shape {opened.shape}; pass one label per point, or choose a column with --label-column."
        )
    else:
        from disco_dist.inputs.tables.columns import choose_labels  # Only tables need Arrow.

        position = choose_labels(table)
    if _names_rows(read := _read_column(table, position, noise_label, files)):
        if column is None and ID_NAME.fullmatch(table.column_names[position]):
            raise InputError(f"{table.describe(position)} never repeats; name the labels with --label-column.")
        logger.warning("%s gives every point a cluster of its own, as row names would.", table.name)
    return read


def read_labellings(
    source: object, columns: Sequence[str] | None = None, noise_label: object = -1, files: FileOptions = FileOptions()
) -> Iterator[tuple[str, Labels]]:
    """Read labellings one at a time, each with its key or column. An array that is one labelling goes by `labels`."""
    columns, own_name = as_names(columns), "labels"
    opened = source if isinstance(source, Mapping) else _open(source, columns, files)
    if isinstance(opened, Bundle):
        members = {name: opened.member(name) for name in columns or opened.labellings()}
        own_name = next(iter(members))
        opened = members if columns or len(members) > 1 else members[own_name]
    if isinstance(opened, Mapping):
        keys = {str(key): key for key in opened}
        for name in columns or keys:
            if name not in keys:
                raise InputError(f"There is no labelling {quoted(name)}; there are {listing(list(keys))}.")
            with naming(f"Labelling {quoted(name)}"):
                yield name, read_labels(opened[keys[name]], noise_label=noise_label, files=files)
        return
    table = _as_table(opened := table_if_structured(opened), may_be_one_row=columns is None)
    positions = list(map(table.position, columns) if columns else range(len(table.column_names)))
    if isinstance(opened, Table) and not columns and len(positions) > 1:
        from disco_dist.inputs.tables.columns import label_candidates

        positions = list(label_candidates(table))
    for position in positions:
        labels = _read_column(table, position, noise_label, files)
        if isinstance(opened, Matrix):
            yield str(position) if columns or len(positions) > 1 else own_name, labels
        elif not columns and len(positions) > 1 and _names_rows(labels):
            logger.warning("Left out of the labellings, as ids: %s.", table.describe(position))
        else:
            yield table.column_names[position], labels


def _open(source: object, columns: list[str] | None, files: FileOptions) -> Matrix | Table | Bundle:
    return open_columns(source, "labels", replace(files, wanted_names=columns or [], may_be_one_line=not columns))


def _names_rows(labels: Labels) -> bool:
    return len(labels.names) == len(labels.codes) >= _FEWEST_ROW_NAMES


def _as_table(opened: Matrix | Table, may_be_one_row: bool) -> Table:
    """Check the size, and name an array's columns by position. Its batches are NumPy's, so that it needs no Arrow."""
    if isinstance(opened, Table):
        limits.check_size(opened.name, opened.n_rows)
        return opened
    if len(opened.shape) not in (1, 2) or opened.width == 0:
        raise InputError(f"{opened.name} has shape {opened.shape}; pass one label per point.")
    if may_be_one_row and opened.shape[0] == 1 < opened.width:  # as MATLAB saves a vector
        limits.check_size(opened.name, opened.width)
        opened = MemoryMatrix(opened.name, next(opened.blocks()).T)
    limits.check_size(opened.name, n_rows := opened.shape[0])
    size = opened.chunk_rows * -(-limits.MOST_ROWS_HELD // 2 // opened.chunk_rows)
    ranges = threads.slices(n_rows, size) if opened.is_portable else ()
    portions = [TablePortion(partial(_array_batches, opened, rows), rows.stop - rows.start) for rows in ranges]
    names, batches = list(map(str, range(opened.width))), partial(_array_batches, opened, None)
    return Table(opened.name, names, batches, n_rows, row_order=opened.row_order, portions=portions)


def _array_batches(matrix: Matrix, rows: slice | None, positions: Sequence[int]) -> Iterator[Batch]:
    blocks = matrix.blocks() if rows is None else starmap(matrix.read, matrix.block_ranges(rows.start, rows.stop))
    return ([block if block.ndim == 1 else block[:, position] for position in positions] for block in blocks)


def _read_column(table: Table, position: int, noise_label: object, files: FileOptions) -> Labels:
    name = table.name if len(table.column_names) == 1 else table.describe(position)
    if (table.n_rows or 0) > limits.MOST_ROWS_HELD and table.portions:
        portions = [(portion.n_rows or 0, partial(_factors, portion, position, name)) for portion in table.portions]
        labels = encode(*scan_portions(portions, files.client), name, noise_label, table.is_text)
    else:
        labels = encode(*_factors(table, position, name), name, noise_label, table.is_text)
    return replace(labels, index=table.index, row_order=table.row_order)


def _factors(rows: Table | TablePortion, position: int, name: str) -> Factors:
    return concatenate((factorize(column, name) for (column,) in rows.batches([position])), name, rows.n_rows)
