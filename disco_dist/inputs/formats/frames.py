"""Data frames and series of pandas, Polars, Arrow and Dask, and NumPy's structured arrays, as tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from disco_dist.errors import InputError
from disco_dist.inputs.matrices.matrix import Matrix, MemoryMatrix
from disco_dist.inputs.messages import listing, quoted, reading
from disco_dist.inputs.tables.arrow_values import geometry_positions, width_of
from disco_dist.inputs.tables.table import ArrowArray, Batch, Table, rows_per_batch
from disco_dist.inputs.tables.text_values import is_missing_object
from disco_dist.lazy import pd

_DATASET_ROWS = 4096


def pandas_table(frame: Any, name: str) -> Table:
    if frame.ndim == 1:
        frame = pd.Series(frame, copy=False).to_frame(name if getattr(frame, "name", None) is None else frame.name)

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        return in_batches([_pandas_column(frame.iloc[:, position], name) for position in positions])

    names, shapes = list(map(str, frame.columns)), np.flatnonzero(frame.dtypes.astype(str) == "geometry").tolist()
    return Table(name, names, batches, len(frame), index=frame.index, is_in_memory=True, geometry_positions=shapes)


def dask_table(frame: Any, name: str) -> Table:
    if frame.ndim == 1:
        frame = frame.to_frame(name if frame.name is None else frame.name)

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        for partition in frame.iloc[:, list(positions)].to_delayed():
            yield from pandas_table(partition.compute(), name).batches(range(len(positions)))

    return Table(name, [str(column) for column in frame.columns], batches)


def arrow_table(table: Any, name: str) -> Table:
    """Read a table or an array of Arrow, or a frame or a series of Polars, which holds the same."""
    with reading(name, "an Arrow table"):
        table = table.to_frame(table.name or name) if hasattr(table, "to_frame") else table
        table = table.lazy().collect().to_arrow() if hasattr(table, "lazy") else table
        table = table if isinstance(table, pa.Table | pa.RecordBatch) else pa.table({name: table})

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        return in_batches([table.column(position) for position in positions])

    shapes = geometry_positions(table.schema)
    return Table(name, table.column_names, batches, table.num_rows, is_in_memory=True, geometry_positions=shapes)


def dataset_table(dataset: Any, name: str) -> Table:
    """Read Hugging Face's Dataset through its own methods, since its Arrow table may hold other rows, or reordered."""
    if isinstance(dataset, dict):
        raise InputError(f"{name} holds the splits {listing(list(dataset))}; pass one of them.")
    if not hasattr(dataset, "num_rows") or dataset.format["type"] == "custom":
        raise InputError(f"{name} is a Dataset whose rows are made as they are read; store them first, as map does.")
    names = dataset.column_names

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        chosen = [names[position] for position in positions]
        for rows in dataset.with_format(None).select_columns(chosen).with_format("arrow").iter(_DATASET_ROWS):
            yield from in_batches([rows.column(column) for column in chosen])

    return Table(name, names, batches, dataset.num_rows)


def structured_table(matrix: Matrix) -> Table:
    fields = matrix.dtype.names or ()

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        with reading(matrix.name, "a structured array"):
            for block in matrix.blocks():
                yield [_field(block[fields[position]]) for position in positions]

    is_in_memory, order = isinstance(matrix, MemoryMatrix), matrix.row_order
    return Table(matrix.name, fields, batches, matrix.shape[0], is_in_memory=is_in_memory, row_order=order)


def _field(column: Any) -> ArrowArray:
    if column.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(_field(column.reshape(-1, *column.shape[2:])), column.shape[1])
    return pa.array(np.asarray(column, column.dtype.newbyteorder("=")), mask=np.ma.getmaskarray(column))


def _pandas_column(series: Any, name: str) -> ArrowArray:
    if type(series.dtype).__name__ == "SparseDtype":
        raise InputError(
            f"column {quoted(series.name)} of {name} is sparse, which is not supported; "
            "pass .sparse.to_dense() if it fits in memory."
        )
    with reading(f"column {quoted(series.name)} of {name}", "numbers or text"):
        try:
            return pa.array(series.array.to_wkb() if str(series.dtype) == "geometry" else series, from_pandas=True)
        except pa.ArrowInvalid, pa.ArrowTypeError, OverflowError:
            # Arrow has no type for a mixture such as 0, 1 and "noise", or for whole numbers beyond 64 bits.
            return pa.array([None if is_missing_object(value) else str(value) for value in series], pa.string())


def in_batches(columns: list[ArrowArray]) -> Iterator[Batch]:
    step = rows_per_batch(sum(width_of(_unchunked(column.slice(0, 1))) for column in columns))
    for start in range(0, len(columns[0]), step):
        yield [_unchunked(column.slice(start, step)) for column in columns]


def _unchunked(column: ArrowArray) -> ArrowArray:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


READERS = {
    "datasets": dataset_table,
    "pandas": pandas_table,
    "polars": arrow_table,
    "pyarrow": arrow_table,
    "dask": dask_table,
}
