"""Opening points of any form as a source that tasks can read by ranges of rows."""

import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from disco_dist.errors import InputError
from disco_dist.inputs.bundle import Bundle
from disco_dist.inputs.compass import is_latitude_and_longitude
from disco_dist.inputs.dask_arrays import DaskMatrix
from disco_dist.inputs.floats import may_lose_digits
from disco_dist.inputs.forms import open_input, table_if_structured
from disco_dist.inputs.matrix import Matrix, MemoryMatrix, SeekableMatrix
from disco_dist.inputs.matrix_points import MatrixPoints, plan_conversion
from disco_dist.inputs.messages import quoted
from disco_dist.inputs.staging import create_staged, stage
from disco_dist.inputs.table import Table, as_names
from disco_dist.inputs.types import PointSource
from disco_dist.inputs.zarr_arrays import ZarrMatrix
from disco_dist.inputs.zarr_chunks import refuse_absent_rows
from disco_dist.storage.location import Location


def open_points(
    X: object,
    *,
    scratch: Callable[[], Location],
    for_workers: bool = False,
    columns: Sequence[str] | None = None,
    label_column: str | Sequence[str] | None = None,
    allow_missing_chunks: bool = False,
    may_translate: bool = False,
    on_globe: bool = False,
) -> PointSource:
    """Open points for reading by ranges of rows. Values that are not finite pass through, and missing ones are NaN.

    Parameters
    ----------
    X
        An array, a list, a data frame or a path. It is never changed.
    scratch
        Returns an empty location that workers can see. Called at most once, for input that cannot be read in place.
    for_workers
        Make the source pickle to a small reference, without data or column names.
    columns
        The features, in order. By default, every column of numbers that is not a row number.
    label_column
        Columns that are no features, where `X` has them.
    allow_missing_chunks
        Take rows that a Zarr store lacks as fill values.
    may_translate
        The metric ignores translation, so a column of whole numbers beyond 2**53 may be moved next to zero.
        Otherwise such numbers are refused wherever a float would round them.
    on_globe
        The metric takes latitude first, so columns named as longitude and latitude are swapped.
    """
    label_columns = as_names(label_column) or []
    columns = as_names(columns)
    if columns == []:
        raise InputError("--columns names no column.")
    for column, count in Counter(columns).items():
        if count > 1:
            raise InputError(f"--columns names {quoted(column)} more than once.")

    opened = open_input(X, "points", [*label_columns, *(columns or [])])
    if isinstance(opened, Bundle):
        members = opened.shapes
        opened = opened.points(label_columns)
        label_columns = [column for column in label_columns if column not in members]
    opened = table_if_structured(opened)
    if isinstance(opened, Table):
        points = _table_points(opened, scratch, for_workers, columns, label_columns, may_translate, on_globe)
        return replace(points, index=opened.index)
    return _matrix_points(opened, scratch, for_workers, columns, label_columns, may_translate, allow_missing_chunks)


def _table_points(
    table: Table,
    scratch: Callable[[], Location],
    for_workers: bool,
    columns: Sequence[str] | None,
    label_columns: Sequence[str],
    may_translate: bool,
    on_globe: bool,
) -> MatrixPoints:
    from disco_dist.inputs.table_points import feature_blocks, feature_positions  # Only tables need Arrow.

    positions = feature_positions(table, columns, label_columns)
    names = tuple(table.column_names[position] for position in positions)
    if on_globe and len(names) == 2 and is_latitude_and_longitude(names[1], names[0]):
        positions, names = positions[::-1], names[::-1]
    blocks = feature_blocks(table, positions, may_translate)
    if for_workers or not table.is_in_memory:
        return MatrixPoints.of_floats(stage(table.name, blocks, scratch()), names)
    first = next(blocks)
    points = np.empty((table.n_rows or 0, first.shape[1]), first.dtype)
    start = 0
    for block in itertools.chain([first], blocks):
        points[start : start + len(block)] = block
        start += len(block)
    return MatrixPoints.of_floats(MemoryMatrix(table.name, points), names)


def _matrix_points(
    matrix: Matrix,
    scratch: Callable[[], Location],
    for_workers: bool,
    columns: Sequence[str] | None,
    label_columns: Sequence[str],
    may_translate: bool,
    allow_missing_chunks: bool,
) -> PointSource:
    conversion, shape = plan_conversion(matrix, columns, label_columns)
    names = None if conversion.positions is None else tuple(map(str, conversion.positions))
    if isinstance(matrix, ZarrMatrix) and not allow_missing_chunks:
        refuse_absent_rows(matrix)
    if may_translate and may_lose_digits(matrix.dtype):
        conversion = conversion.translated(next(matrix.blocks()))

    if isinstance(matrix, DaskMatrix):
        staged = create_staged(scratch(), shape, conversion.dtype)
        matrix.store(conversion, staged.array)
        return MatrixPoints.of_floats(staged, names)
    if not isinstance(matrix, SeekableMatrix) or (for_workers and not matrix.is_portable):
        return MatrixPoints.of_floats(stage(matrix.name, map(conversion, matrix.blocks()), scratch()), names)
    if isinstance(matrix, MemoryMatrix) and matrix.dtype == object:
        # Python objects are slow to convert, so it is done once and not at each read.
        return MatrixPoints.of_floats(MemoryMatrix(matrix.name, conversion(matrix.array)), names)
    return MatrixPoints(matrix, conversion, shape, matrix.chunk_rows, names)
