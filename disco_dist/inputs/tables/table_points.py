"""The feature columns of a table as a matrix of floats that any task can read."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs.formats.zarr_arrays import ZarrAddress
from disco_dist.inputs.limits import check_size
from disco_dist.inputs.matrices.matrix import Matrix, MemoryMatrix
from disco_dist.inputs.matrices.matrix_points import Conversion
from disco_dist.inputs.matrices.staging import StagedParts, stage
from disco_dist.inputs.tables.arrow_values import coordinates_of, holds_vectors, numbers_of, plain, vectors_of, width_of
from disco_dist.inputs.tables.columns import first_values
from disco_dist.inputs.tables.table import ArrowArray, Batch, Table, TablePortion, rows_per_batch
from disco_dist.metrics import Metric
from disco_dist.storage.groups import write_attributes
from disco_dist.storage.location import Location

_TYPES_THAT_FIT_FLOAT32 = (pa.bool_(), pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.float16(), pa.float32())


class _Feature(NamedTuple):
    """One column of the table, which is several of the points if it holds vectors."""

    position: int
    conversion: Conversion
    is_vector: bool
    is_geometry: bool
    has_decimal_comma: bool

    def numbers(self, column: ArrowArray | Array, first_row: int) -> Array:
        if isinstance(column, np.ndarray):  # It was parsed for its origin.
            return column
        name, width, column = self.conversion.name, self.conversion.width, plain(column)
        if self.is_vector:
            return vectors_of(coordinates_of(column, name) if self.is_geometry else column, width, name, first_row)
        return numbers_of(column, name, first_row.__add__, self.has_decimal_comma)


class TableFeatures:
    """The feature columns of a table, with their widths, dtype and origins as its first batch shows them."""

    def __init__(self, table: Table, positions: list[int], metric: type[Metric], origins: Sequence[int] | None) -> None:
        batches = table.batches(positions)
        if (first := next(batches, None)) is None:
            raise InputError(f"{table.name} has no rows.")
        self._table, self._batches, self._features = table, chain([first], batches), list[_Feature]()
        columns = [plain(column) for column in first]
        late = first_values(table, list(compress(positions, (one.null_count == len(one) for one in columns))))
        is_narrow = all(getattr(one.type, "value_type", one.type) in _TYPES_THAT_FIT_FLOAT32 for one in columns)
        self._dtype, shifts = np.dtype(np.float32 if is_narrow and not any(origins or ()) else np.float64), list[int]()
        for number, (position, column) in enumerate(zip(positions, columns, strict=True)):
            name, is_geometry = table.describe(position), position in table.geometry_positions
            column = plain(late[position]) if position in late else column
            column = coordinates_of(column, name) if is_geometry else column
            width = width_of(column) if (is_vector := holds_vectors(column)) else 1
            latitude_first = tuple(reversed(range(width))) if is_geometry and metric.on_globe else None
            conversion = Conversion(name, self._dtype, width, latitude_first)
            feature = _Feature(position, conversion, is_vector, is_geometry, table.has_decimal_comma)
            numbers = feature.numbers(column, 0) if metric.ignores_shifts and not is_vector else None
            if numbers is not None and position not in late:
                first[number] = numbers
            conversion = conversion.shifted(origins and origins[len(shifts) : len(shifts) + width], numbers)
            self._features.append(feature._replace(conversion=conversion))
            shifts += conversion.origins or [0] * width
        self._width, self.origins = len(shifts), tuple(shifts) if any(shifts) else None
        if self._width == 0:
            raise InputError(f"{table.describe(positions[0])} holds an empty vector in its first row.")
        check_size(table.name, n_columns=self._width)

    def convert(self, scratch: Callable[[], Location], for_workers: bool, client: Any) -> Matrix:
        """Convert all rows, once: into memory if the table is there, and otherwise into scratch space."""
        table, blocks = self._table, _blocks(self._features, self._batches)
        if table.is_in_memory and not for_workers:
            points, start = np.empty((table.n_rows or 0, self._width), self._dtype), 0
            for block in blocks:
                points[start : start + len(block)] = block
                start += len(block)
            return MemoryMatrix(table.name, points)
        location = scratch()
        if table.portions:
            write_attributes(folder := location / "parts", {})
            # Workers may not see the table, and a bad value's message needs its row. Reading it here settles both.
            with suppress(InputError), Runner.before_plan(client if for_workers else None) as runner:
                if runner.all_agree(folder.exists):
                    return self._stage_by_tasks(folder, runner)
        return stage(table.name, blocks, location / "whole")

    def _stage_by_tasks(self, folder: Location, runner: Runner) -> StagedParts:
        name, portions = self._table.name, self._table.portions
        sizes = dict(filter(None, runner.map("Converting points", _stage_portion, (self._features, folder), portions)))
        check_size(name, n_rows := sum(sizes.values()))
        write_attributes(folder, {"parts": list(sizes), "starts": [0, *accumulate(sizes.values())]})
        return StagedParts(name, (n_rows, self._width), self._dtype, ZarrAddress(folder))


def _stage_portion(shared: tuple[list[_Feature], Location], portion: TablePortion) -> tuple[str, int] | None:
    """Stage any rows under a new name, since the task may run twice. Returns the name and the number of rows."""
    (features, folder), part = shared, uuid.uuid4().hex
    blocks = _blocks(features, portion.batches([feature.position for feature in features]))
    if (first := next(blocks, None)) is None:
        return None
    return part, stage(part, chain([first], blocks), folder / part).shape[0]


def _blocks(features: list[_Feature], batches: Iterable[Batch]) -> Iterator[Array]:
    *starts, width = 0, *accumulate(feature.conversion.width for feature in features)
    # Spark's sparse vectors take far more room as rows than in their batch.
    first_row, step = 0, rows_per_batch(width)
    for batch in batches:
        for offset in range(0, len(batch[0]), step):
            block = np.empty((min(step, len(batch[0]) - offset), width), features[0].conversion.dtype)
            for feature, column, start in zip(features, batch, starts, strict=True):
                floats = feature.conversion(feature.numbers(column[offset : offset + step], first_row))
                block[:, start : start + floats.shape[1]] = floats
            first_row += len(block)
            yield block
