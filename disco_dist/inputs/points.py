"""Opening points of any form as a source that tasks can read by ranges of rows."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from disco_dist.arrays import Floats
from disco_dist.errors import InputError
from disco_dist.inputs.formats.annotated import AnnotatedData
from disco_dist.inputs.forms import open_input, table_if_structured
from disco_dist.inputs.labels.labellings import Labels
from disco_dist.inputs.limits import MAX_COLUMNS, MAX_SPARSE_COLUMNS, check_size
from disco_dist.inputs.matrices.matrix import Bundle, DaskMatrix, Matrix, MemoryMatrix, SparseMatrix
from disco_dist.inputs.matrices.matrix_points import Conversion, MatrixPoints, PointSource, may_lose_digits
from disco_dist.inputs.matrices.staging import stage, stage_by_dask, stage_sparse
from disco_dist.inputs.messages import listing, quoted
from disco_dist.inputs.tables.lookalikes import refuse_stacked_labels
from disco_dist.inputs.tables.table import FileOptions, Table, as_names, folded
from disco_dist.metrics import Euclidean, Metric
from disco_dist.storage.location import Location

_FIRST_ROWS = 64
_RANGES, _RANGE_ROWS, _SAMPLE_VALUES = 8, 2048, 2**21
_FEWEST_ROWS_OF_DISTANCES = 4
_LATITUDE = re.compile(r"latitude|\b(lat|[ge]lat|dec?|decl|declination|decj?\d+|dej?\d+|de[cd]?deg)\b")
_LONGITUDE = re.compile(r"longitude|ascension|\b(lng|lon|long|[ge]lon|ra|raj?\d+|radeg)\b")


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
    metric: type[Metric] = Euclidean,
    origins: Sequence[int] | None = None,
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
    metric
        If it ignores shifts, a column of whole numbers beyond 2**53 is shifted to near zero; otherwise they are refused
        wherever a float would round them. On the globe, columns named as longitude and latitude are swapped.
    origins
        Those of other points, to subtract in place of any own; empty for none. The differences may be rounded.
        The caller checks that there is one per column.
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
        return replace(_sparse_points(opened, scratch, for_workers), **known)
    if not metric.keeps_points:  # The rows are distances, so no column is in doubt.
        excluded = excluded or []
    if isinstance(opened, Bundle):
        members, opened = opened.shapes, opened.points(label_columns)
        label_columns = [column for column in label_columns if column not in members]
    opened = table_if_structured(opened)
    if isinstance(opened, Table):
        from disco_dist.inputs.tables.columns import choose_features  # Only tables need Arrow.
        from disco_dist.inputs.tables.table_points import TableFeatures

        positions = choose_features(opened, columns, excluded, label_columns, labellings)
        if metric.on_globe and len(positions) == 2:
            positions = _latitude_first(opened, positions, are_named=columns is not None)
        features = TableFeatures(opened, positions, metric, origins)
        points = MatrixPoints.of(features.convert(scratch, for_workers, files.client))
        names = tuple(opened.column_names[position] for position in positions)
        points = replace(points, columns=names, origins=features.origins, index=opened.index)
    else:
        conversion = Conversion.of(opened, columns, [*label_columns, *map(str, map(opened.position, excluded or ()))])
        if not files.allow_missing_chunks:
            opened.check_chunks()
        if columns is None and excluded is None and labellings and conversion.width > 1:
            refuse_stacked_labels(opened, conversion.positions or range(conversion.width), labellings)
        seeks_origins = origins is None and metric.ignores_shifts and may_lose_digits(opened.dtype)
        conversion = conversion.shifted(origins, next(opened.blocks()) if seeks_origins else None)
        numbers = None if conversion.positions is None else tuple(map(str, conversion.positions))
        points = _matrix_points(opened, conversion, scratch, for_workers)
        points = replace(points, columns=numbers, origins=conversion.origins)
    if columns is None and excluded is None:
        _refuse_distances(opened.name, points)
    return replace(points, row_order=opened.row_order, **known)


def spread_spans(n_rows: int, width: int) -> list[slice]:
    """Choose a few ranges of rows from all over the input. They are the same however it is chunked."""
    size = max(1, min(_RANGE_ROWS, _SAMPLE_VALUES // (_RANGES * width), -(-n_rows // _RANGES)))
    starts = np.unique(np.linspace(0, n_rows - size, _RANGES).astype(int)).tolist()
    return [slice(start, start + size) for start in starts]


def spread_sample(source: PointSource) -> Floats:
    """Read the finite rows of `spread_spans`."""
    sample = np.concatenate([source.read(span.start, span.stop) for span in spread_spans(*source.shape)]).astype(float)
    return np.asarray(sample[np.isfinite(sample).all(axis=1)])


def is_latitude_and_longitude(first: str, second: str) -> bool:
    """Tell whether two names are like lat and lon. One is enough, and one such as lat_lon_1 counts as neither."""
    words = [re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[a-z]{3})(?=\d)|_", " ", name).lower() for name in (first, second)]
    leanings = [bool(_LATITUDE.search(name)) - bool(_LONGITUDE.search(name)) for name in words]
    return leanings[0] > leanings[1]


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


def _matrix_points(
    matrix: Matrix, conversion: Conversion, scratch: Callable[[], Location], for_workers: bool
) -> MatrixPoints:
    """Read a matrix in place wherever tasks can, and otherwise convert it now."""
    if isinstance(matrix, DaskMatrix) and for_workers:  # otherwise the active cluster may not see the scratch folder
        return MatrixPoints.of(stage_by_dask(matrix, conversion, scratch()))
    if not (matrix.is_portable if for_workers else matrix.is_seekable):
        return MatrixPoints.of(stage(matrix.name, map(conversion, matrix.blocks()), scratch()))
    if isinstance(matrix, MemoryMatrix) and matrix.dtype == object:  # too slow to convert at each read
        return MatrixPoints.of(MemoryMatrix(matrix.name, conversion(matrix.array)))
    return MatrixPoints.of(matrix, conversion)


def _sparse_points(matrix: SparseMatrix, scratch: Callable[[], Location], for_workers: bool) -> MatrixPoints:
    name, (n_rows, n_columns) = matrix.name, matrix.shape
    check_size(name, n_rows, min(1, n_columns))  # sparse points have a limit of their own on columns
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{name} holds values of type {matrix.dtype}; points must be real numbers.")
    per_row = max(1, -(-matrix.arrays[0].shape[0] // n_rows))
    if n_columns > MAX_SPARSE_COLUMNS or per_row > MAX_COLUMNS:
        raise InputError(
            f"{name} has {n_columns:,} columns and {per_row:,} stored values per row; the "
            f"limits are {MAX_SPARSE_COLUMNS:,} and {MAX_COLUMNS:,}."
        )
    if for_workers and not all(array.is_portable for array in matrix.arrays):
        matrix = stage_sparse(matrix, scratch())
    return MatrixPoints(matrix, None, shape=(n_rows, n_columns), dtype=np.dtype(np.float64), values_per_row=per_row)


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
