"""Data frames and series of pandas, Polars, Arrow and Dask, and NumPy's structured arrays, as tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from disco_dist.errors import InputError
from disco_dist.inputs.matrices.matrix import Matrix, MemoryMatrix
from disco_dist.inputs.messages import quoted, reading
from disco_dist.inputs.tables.table import ArrowArray, Batch, Table, rows_per_batch
from disco_dist.inputs.tables.text_values import is_missing_object
from disco_dist.inputs.tables.vectors import width_of


def pandas_table(frame: Any, name: str) -> Table:
    if frame.ndim == 1:
        import pandas as pd

        frame = pd.Series(frame, copy=False).to_frame(name if getattr(frame, "name", None) is None else frame.name)

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        return _in_batches([_pandas_column(frame.iloc[:, position], name) for position in positions])

    return Table(
        name, [str(column) for column in frame.columns], batches, len(frame), index=frame.index, is_in_memory=True
    )


def dask_table(frame: Any, name: str) -> Table:
    if frame.ndim == 1:
        frame = frame.to_frame(name if frame.name is None else frame.name)

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        for partition in frame.iloc[:, list(positions)].to_delayed():
            yield from pandas_table(partition.compute(), name).batches(range(len(positions)))

    return Table(name, [str(column) for column in frame.columns], batches)


def polars_table(frame: Any, name: str) -> Table:
    with reading(name, "a Polars frame"):
        frame = frame.to_frame(frame.name or name) if hasattr(frame, "to_frame") else frame
        return arrow_table(frame.lazy().collect().to_arrow(), name)


def arrow_table(table: Any, name: str) -> Table:
    if not isinstance(table, pa.Table | pa.RecordBatch):
        with reading(name, "an Arrow array"):
            table = pa.table({name: table})

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        return _in_batches([table.column(position) for position in positions])

    return Table(name, table.column_names, batches, table.num_rows, is_in_memory=True)


def structured_table(matrix: Matrix) -> Table:
    fields = matrix.dtype.names or ()

    def batches(positions: Sequence[int]) -> Iterator[Batch]:
        with reading(matrix.name, "a structured array"):
            for block in matrix.blocks():
                columns = [block[fields[position]] for position in positions]
                native = [column.astype(column.dtype.newbyteorder("=")) for column in columns]
                yield [pa.array(column if column.ndim == 1 else list(column)) for column in native]

    return Table(matrix.name, fields, batches, matrix.shape[0], is_in_memory=isinstance(matrix, MemoryMatrix))


def _pandas_column(series: Any, name: str) -> ArrowArray:
    if type(series.dtype).__name__ == "SparseDtype":
        raise InputError(
            f"column {quoted(series.name)} of {name} is sparse, which is not supported; "
            "pass .sparse.to_dense() if it fits in memory."
        )
    with reading(f"column {quoted(series.name)} of {name}", "numbers or text"):
        try:
            return pa.array(series, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            # Arrow has no type for a mixture such as 0, 1 and "noise", or for whole numbers beyond 64 bits.
            return pa.array([None if is_missing_object(value) else str(value) for value in series], pa.string())


def _in_batches(columns: list[ArrowArray]) -> Iterator[Batch]:
    step = rows_per_batch(sum(width_of(_unchunked(column.slice(0, 1))) for column in columns))
    for start in range(0, len(columns[0]), step):
        yield [_unchunked(column.slice(start, step)) for column in columns]


def _unchunked(column: ArrowArray) -> ArrowArray:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
