"""The feature columns of a table as blocks of floats."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.inputs.limits import check_column_limit, check_row_limit
from disco_dist.inputs.matrices.matrix_points import Conversion, check_origins
from disco_dist.inputs.tables.arrow_values import numbers_of, plain
from disco_dist.inputs.tables.columns import choose_features
from disco_dist.inputs.tables.geometries import coordinates_of
from disco_dist.inputs.tables.table import ArrowArray, Batch, Table, rows_per_batch
from disco_dist.inputs.tables.vectors import holds_vectors, vectors_of, width_of
from disco_dist.inputs.types import Labels

_TYPES_THAT_FIT_FLOAT32 = (pa.bool_(), pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.float16(), pa.float32())


@dataclass
class _Feature:
    """One column of the table, which is several of the points if it holds vectors."""

    conversion: Conversion
    vector_length: int | None
    is_geometry: bool
    is_reversed: bool  # to put a geometry's latitude first
    seeks_origin: bool = False  # until its first value is seen

    @property
    def width(self) -> int:
        return 1 if self.vector_length is None else self.vector_length

    def convert(self, column: ArrowArray, first_row: int, has_decimal_comma: bool) -> Array:
        name = self.conversion.name
        if self.vector_length is not None:
            column = coordinates_of(column, name) if self.is_geometry else column
            vectors = vectors_of(column, self.vector_length, name, first_row)
            return self.conversion(vectors[:, ::-1] if self.is_reversed else vectors)
        numbers = numbers_of(column, name, first_row.__add__, has_decimal_comma)
        if self.seeks_origin and column.null_count < len(column):
            self.conversion, self.seeks_origin = self.conversion.translated(numbers), False
        return self.conversion(numbers)


def feature_positions(
    table: Table,
    columns: Sequence[str] | None,
    excluded: Sequence[str] | None,
    label_columns: Sequence[str],
    labellings: Iterable[Labels],
) -> list[int]:
    check_row_limit(table.n_rows or 0, table.name)
    if table.n_rows == 0:
        raise InputError(f"{table.name} has no rows.")
    if table.doubt:
        raise InputError(table.doubt)
    # A label column may well be absent: the labels can come from another file.
    label_positions = [position for name in label_columns for position in table.matches(name)]
    if columns is None:
        others = [*label_positions, *map(table.position, excluded or ())]
        check_column_limit(len(table.column_names) - len(others), table.name)
        return choose_features(table, others, labellings, is_settled=excluded is not None)
    positions = [table.position(name) for name in columns]
    for position in set(positions).intersection(label_positions):
        raise InputError(f"{table.describe(position)} holds the labels, so it cannot be in --columns too.")
    return positions


@dataclass(frozen=True)
class TableConversion:
    """From batches of a table's feature columns to blocks of points, of one width and dtype."""

    positions: Sequence[int]
    features: list[_Feature]
    dtype: np.dtype[Any]
    has_decimal_comma: bool

    @classmethod
    def begin(
        cls, table: Table, positions: Sequence[int], may_translate: bool, origins: Sequence[int] | None, on_globe: bool
    ) -> "tuple[TableConversion, Iterator[Array]]":
        """Also returns the blocks of the whole table, which has at least one row."""
        batches = table.batches(positions)
        if (first := next(batches, None)) is None:
            raise InputError(f"{table.name} has no rows.")
        columns = [plain(column) for column in first]
        is_narrow = all(_fits_float32(column.type) for column in columns) and not any(origins or ())
        dtype, features, width = np.dtype(np.float32 if is_narrow else np.float64), [], 0
        for position, column in zip(positions, columns, strict=True):
            name, is_geometry = table.describe(position), position in table.geometry_positions
            column = coordinates_of(column, name) if is_geometry else column
            length = width_of(column) if holds_vectors(column) else None
            feature = _Feature(Conversion(name, dtype), length, is_geometry, is_geometry and on_globe)
            if origins is None:
                feature.seeks_origin = may_translate and length is None
            else:
                feature.conversion = feature.conversion.imposing(origins[width : width + feature.width])
            features.append(feature)
            width += feature.width
        check_column_limit(width, table.name)
        if width == 0:
            raise InputError(f"{table.describe(positions[0])} holds an empty vector in its first row.")
        check_origins(origins, width, table.name)
        conversion = cls(positions, features, dtype, table.has_decimal_comma)
        return conversion, conversion.blocks(itertools.chain([first], batches))

    @property
    def is_settled(self) -> bool:
        """Every column has shown a value, so that later rows can be converted in any order."""
        return not any(feature.seeks_origin for feature in self.features)

    @property
    def origins(self) -> tuple[int, ...] | None:
        origins = [origin for feature in self.features for origin in feature.conversion.origins or [0] * feature.width]
        return tuple(origins) if any(origins) else None

    def blocks(self, batches: Iterable[Batch]) -> Iterator[Array]:
        edges = np.cumsum([0, *(feature.width for feature in self.features)])
        # Spark's sparse vectors take far more room as rows than in their batch.
        first_row, step = 0, rows_per_batch(int(edges[-1]))
        for batch in ([plain(column) for column in batch] for batch in batches):
            for offset in range(0, len(batch[0]), step):
                block = np.empty((min(step, len(batch[0]) - offset), edges[-1]), self.dtype)
                for feature, column, start in zip(self.features, batch, edges, strict=False):
                    values = feature.convert(column.slice(offset, step), first_row, self.has_decimal_comma)
                    block[:, start : start + feature.width] = values
                first_row += len(block)
                yield block


def _fits_float32(kind: Any) -> bool:
    return getattr(kind, "value_type", kind) in _TYPES_THAT_FIT_FLOAT32
