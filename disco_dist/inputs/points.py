"""Opening points of any form as a source that tasks can read by ranges of rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.errors import InputError
from disco_dist.inputs.formats.annotated import AnnotatedData
from disco_dist.inputs.formats.dask_arrays import DaskMatrix
from disco_dist.inputs.formats.zarr_arrays import check_chunks
from disco_dist.inputs.forms import open_input, table_if_structured
from disco_dist.inputs.matrices.bundle import Bundle
from disco_dist.inputs.matrices.floats import may_lose_digits
from disco_dist.inputs.matrices.matrix import Matrix, MemoryMatrix, SeekableMatrix, column_position, row_order_of
from disco_dist.inputs.matrices.matrix_points import Conversion, MatrixPoints, check_origins, plan_conversion
from disco_dist.inputs.matrices.sparse_matrix import SparseMatrix
from disco_dist.inputs.matrices.staging import create_staged, stage
from disco_dist.inputs.messages import listing, quoted
from disco_dist.inputs.tables import lookalikes
from disco_dist.inputs.tables.lat_lon import is_latitude_and_longitude
from disco_dist.inputs.tables.table import FileOptions, Table, as_names, folded
from disco_dist.inputs.types import Labels, PointSource
from disco_dist.storage.location import Location

_FIRST_ROWS = 64
_RANGES, _RANGE_ROWS, _SAMPLE_VALUES = 8, 2048, 2**21
_FEWEST_ROWS_OF_DISTANCES = 4


def open_points(
    X: object,
    *,
    scratch: Callable[[], Location],
    for_workers: bool = False,
    columns: Sequence[str] | None = None,
    exclude_columns: Sequence[str] | None = None,
    label_column: str | Sequence[str] | None = None,
    labellings: Iterable[Labels] = (),
    files: FileOptions = FileOptions(),
    may_translate: bool = False,
    origins: Sequence[int] | None = None,
    may_be_distances: bool = False,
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
    columns, exclude_columns
        The features, in order, or the columns that are none. Either settles every doubt that values raise.
    label_column
        Columns that are no features, where `X` has them.
    labellings
        Those that will be scored. A column with the groups of one is in doubt. They may be gone through twice.
    may_translate
        The metric ignores translation, so a column of whole numbers beyond 2**53 may be moved next to zero.
        Otherwise such numbers are refused wherever a float would round them.
    origins
        Those of other points, to subtract in place of any that `may_translate` would choose; empty for none.
        The differences are exact wherever a float holds them, and are rounded elsewhere.
    on_globe
        The metric takes latitude first, so columns named as longitude and latitude are swapped.
    """
    label_columns, columns, excluded = as_names(label_column) or [], as_names(columns), as_names(exclude_columns)
    _check_names(columns, excluded)
    opened = open_input(X, "points", replace(files, wanted_names=[*label_columns, *(columns or excluded or [])]))
    known: dict[str, Any] = {}
    if isinstance(opened, AnnotatedData):
        if excluded:
            raise InputError(f"{opened.name} is AnnData, of which --columns names one whole matrix.")
        key, inner = opened.matrix(columns)
        known = {"columns": (key,), "index": opened.obs().index, "variables": opened.variables(key)}
        opened, columns, label_columns, excluded, labellings = inner, None, [], [], ()
    if isinstance(opened, SparseMatrix):
        if columns or excluded or label_columns:
            raise InputError(f"{opened.name} is sparse, so its columns cannot be chosen here; slice it first.")
        if any(origins or ()):
            raise InputError(f"{opened.name} is sparse, so it cannot be shifted as the clustered points were.")
        checked = opened.checked()
        return replace(checked.portable(scratch) if for_workers else checked, **known)
    if may_be_distances:
        excluded = excluded or []
    if isinstance(opened, Bundle):
        members = opened.shapes
        opened = opened.points(label_columns)
        label_columns = [column for column in label_columns if column not in members]
    opened = table_if_structured(opened)
    if isinstance(opened, Table):
        from disco_dist.inputs.tables.table_points import TableConversion, feature_positions  # Only tables need Arrow.
        from disco_dist.inputs.tables.table_staging import table_matrix

        positions = feature_positions(opened, columns, excluded, label_columns, labellings)
        if on_globe and len(positions) == 2:
            positions = _latitude_first(opened, positions, are_named=columns is not None)
        conversion, blocks = TableConversion.begin(opened, positions, may_translate, origins, on_globe)
        matrix = table_matrix(opened, conversion, blocks, scratch, files.client if for_workers else None, for_workers)
        names = tuple(opened.column_names[position] for position in positions)
        points = MatrixPoints.of_floats(matrix, names, conversion.origins)
        points = replace(points, index=opened.index, row_order=opened.row_order)
    else:
        label_columns += [str(column_position(opened, column)) for column in excluded or ()]
        planned, (_, width) = plan_conversion(opened, columns, label_columns)  # before any of it is read
        check_chunks(opened, files)
        if columns is None and excluded is None and labellings and width > 1:
            _refuse_stacked_labels(opened, planned.positions or range(width), labellings)
        points = _matrix_points(opened, columns, label_columns, scratch, for_workers, may_translate, origins)
        points = replace(points, row_order=row_order_of(opened))
    if columns is None and excluded is None:
        _refuse_distances(opened.name, points)
    return replace(points, **known)


def spread_spans(n_rows: int, width: int) -> list[slice]:
    """A few ranges of rows from all over the input. They are the same however it is chunked."""
    size = max(1, min(_RANGE_ROWS, _SAMPLE_VALUES // (_RANGES * width), -(-n_rows // _RANGES)))
    return [
        slice(start, start + size) for start in np.unique(np.linspace(0, n_rows - size, _RANGES).astype(int)).tolist()
    ]


def spread_sample(source: PointSource) -> Floats:
    """The finite rows of `spread_spans`."""
    sample = np.concatenate([source.read(span.start, span.stop) for span in spread_spans(*source.shape)]).astype(float)
    return np.asarray(sample[np.isfinite(sample).all(axis=1)])


def _check_names(columns: Sequence[str] | None, excluded: Sequence[str] | None) -> None:
    if columns == []:
        raise InputError("--columns names no column.")
    if columns is not None and excluded:
        raise InputError("--columns and --exclude-columns each choose the features; give only one.")
    for column, count in Counter(columns).items():
        if count > 1:
            raise InputError(f"--columns names {quoted(column)} more than once.")


def _latitude_first(table: Table, positions: list[int], are_named: bool) -> list[int]:
    first, second = (table.column_names[position] for position in positions)
    if not are_named and (folded(first), folded(second)) == ("x", "y"):
        raise InputError(
            f"{table.name} has the columns {listing([first, second])}, and on a map x is the longitude; "
            f"name the latitude first, as in --columns {second},{first}."
        )
    return positions[::-1] if is_latitude_and_longitude(second, first) else positions


def _refuse_stacked_labels(matrix: Matrix, positions: Sequence[int], labellings: Iterable[Labels]) -> None:
    """The first rows clear nearly every column, so that most arrays are not read for this."""
    n_first = min(_FIRST_ROWS, matrix.shape[0])
    head = matrix.read(0, n_first) if isinstance(matrix, SeekableMatrix) else next(matrix.blocks())[:n_first]

    def sample(columns: Sequence[int], blocks: Iterable[Array]) -> lookalikes.RowSample:
        to_floats = Conversion(matrix.name, np.dtype(np.float64), tuple(columns), may_round=True)
        return lookalikes.RowSample.of(map(to_floats, blocks))

    first = sample(positions, [head])
    if not (is_whole := lookalikes.is_whole(first.values)).any():
        return
    is_suspect = is_whole & np.any([lookalikes.has_groups_of(first, labels) for labels in labellings], axis=0)
    if suspects := list(compress(positions, is_suspect)):
        found = lookalikes.repeats_a_labelling(sample(suspects, matrix.blocks()), labellings, not is_whole.all())
        lookalikes.refuse_doubts(matrix.name, {str(column): lookalikes.GROUPS for column in compress(suspects, found)})


def _matrix_points(
    matrix: Matrix,
    columns: Sequence[str] | None,
    left_out: Sequence[str],
    scratch: Callable[[], Location],
    for_workers: bool,
    may_translate: bool,
    origins: Sequence[int] | None,
) -> MatrixPoints:
    conversion, shape = plan_conversion(matrix, columns, left_out)
    names = None if conversion.positions is None else tuple(map(str, conversion.positions))
    check_origins(origins, shape[1], matrix.name)
    if origins is not None:
        conversion = conversion.imposing(origins)
    elif may_translate and may_lose_digits(matrix.dtype):
        conversion = conversion.translated(next(matrix.blocks()))

    converted: SeekableMatrix
    if isinstance(matrix, DaskMatrix) and for_workers:  # otherwise the active cluster may not see the scratch folder
        converted = create_staged(scratch(), shape, conversion.dtype)
        matrix.store(conversion, converted.array)
    elif not isinstance(matrix, SeekableMatrix) or (for_workers and not matrix.is_portable):
        converted = stage(matrix.name, map(conversion, matrix.blocks()), scratch())
    elif isinstance(matrix, MemoryMatrix) and matrix.dtype == object:
        # Python objects are slow to convert, so it is done once and not at each read.
        converted = MemoryMatrix(matrix.name, conversion(matrix.array))
    else:
        return MatrixPoints(matrix, conversion, shape, matrix.chunk_rows, names, conversion.origins)
    return MatrixPoints.of_floats(converted, names, conversion.origins)


def _refuse_distances(name: str, points: PointSource) -> None:
    n_rows, n_columns = points.shape
    if n_rows != n_columns or n_rows < _FEWEST_ROWS_OF_DISTANCES:
        return
    corner = points.read(0, _FIRST_ROWS)[:, :_FIRST_ROWS]
    rounding = 1e-3 * corner.max()  # distances that come from float32 products are that rough
    if rounding > 0 and max(-corner.min(), corner.diagonal().max(), np.abs(corner - corner.T).max()) <= rounding:
        raise InputError(
            f"{name} is square and symmetric with zeros on its diagonal, like a matrix of distances; pass "
            "--metric 'precomputed' if it is one, or --exclude-columns '' if these are points."
        )
