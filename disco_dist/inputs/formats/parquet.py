"""Parquet tables, in one file or in parts."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from disco_dist.inputs.messages import reading
from disco_dist.inputs.tables.geometries import geometry_positions
from disco_dist.inputs.tables.table import ArrowArray, Batch, Table, TablePortion, check_same_columns, rows_per_batch
from disco_dist.storage.location import Location

# With a buffer per column, a file written as one huge row group streams like any other.
_BUFFER_BYTES_IN_ALL = 2**26
_MOST_BUFFER_BYTES = 2**22
_MOST_COLUMNS_AT_ONCE = 128
_LARGE_ROW_GROUP_BYTES = 2**28
_VALUES_PER_PORTION = 2**22
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class _Part:
    location: Location
    schema: Any
    n_rows: int
    values_per_row: int
    keys: dict[str, str]  # from folders named KEY=VALUE
    group_rows: Sequence[int]
    groups: range  # that are read

    @property
    def column_names(self) -> list[str]:
        return [*self.schema.names, *(key for key in self.keys if key not in self.schema.names)]


def open_parquet(name: str, files: Mapping[Location, str]) -> Table:
    """`files` gives the path of each part within its folder."""
    return _table(name, [_inspect(location, _partition_keys(path)) for location, path in files.items()])


def _partition_keys(path: str) -> dict[str, str]:
    return {unquote(key): unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", path)}


@contextmanager
def _opened(location: Location, n_columns: int = 1) -> Iterator[Any]:
    buffer_size = min(_MOST_BUFFER_BYTES, _BUFFER_BYTES_IN_ALL // n_columns)
    with (
        reading(repr(location), "Parquet"),
        pa.OSFile(location.path) if location.is_local else location.fs.open(location.path, cache_type="none") as file,
    ):
        yield pq.ParquetFile(file, pre_buffer=False, buffer_size=buffer_size, page_checksum_verification=True)


def _inspect(location: Location, keys: dict[str, str]) -> _Part:
    with _opened(location) as file:
        values_per_row = 1
        if file.metadata.num_row_groups:
            group = file.metadata.row_group(0)
            n_values = sum(group.column(index).num_values for index in range(group.num_columns))
            values_per_row = n_values // max(1, group.num_rows)
        sizes = [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
        return _Part(location, file.schema_arrow, sum(sizes), values_per_row, keys, sizes, range(len(sizes)))


def _table(name: str, parts: list[_Part]) -> Table:
    part_rows = [part.n_rows for part in parts]
    parts = [part for part in parts if part.n_rows] or parts[:1]
    column_names = parts[0].column_names
    check_same_columns({part.location: part.column_names for part in parts})
    with reading(name, "Parquet"):
        schema = pa.unify_schemas([part.schema for part in parts], promote_options="permissive")
        index = (parts[0].schema.pandas_metadata or {}).get("index_columns", [])

    portions = [
        TablePortion(partial(_batches, [portion], column_names, schema), portion.n_rows)
        for part in parts
        for portion in _portions(part)
    ]
    index_names = [column for column in index if isinstance(column, str)]
    batches, portions = partial(_batches, parts, column_names, schema), portions * (len(portions) > 1)
    table = Table(name, column_names, batches, sum(part_rows), index_names, part_rows=part_rows, portions=portions)
    return replace(table, geometry_positions=geometry_positions(parts[0].schema))


def _portions(part: _Part) -> Iterator[_Part]:
    """Runs of row groups, so that one large file spreads over tasks too."""
    first = n_rows = 0
    for group, size in enumerate(part.group_rows):
        n_rows += size
        if n_rows and (n_rows * part.values_per_row >= _VALUES_PER_PORTION or group == len(part.group_rows) - 1):
            yield replace(part, n_rows=n_rows, group_rows=(), groups=range(first, group + 1))
            first, n_rows = group + 1, 0


def _batches(parts: list[_Part], column_names: list[str], schema: Any, positions: Sequence[int]) -> Iterator[Batch]:
    for part in parts:
        yield from _read(part, [column_names[position] for position in positions], schema)


def _read(part: _Part, names: list[str], schema: Any) -> Iterator[Batch]:
    in_file = set(part.schema.names)
    # At least one column is read, because it tells how many rows share the folder's keys.
    stored = [name for name in names if name in in_file] or part.schema.names[:1]
    with _opened(part.location, len(stored)) as file:
        groups = (file.metadata.row_group(index) for index in part.groups)
        is_large = any(group.total_byte_size > _LARGE_ROW_GROUP_BYTES for group in groups)
        read = _by_way_of_disk if is_large and len(stored) > _MOST_COLUMNS_AT_ONCE else _directly
        for columns in read(
            partial(file.iter_batches, rows_per_batch(part.values_per_row), list(part.groups), use_threads=False),
            stored,
        ):
            n_rows = len(columns[stored[0]])
            yield [
                columns[name].cast(schema.field(name).type)
                if name in in_file
                else _repeated_key(part.keys[name], n_rows)
                for name in names
            ]


def _directly(batches: Callable[..., Any], names: list[str]) -> Iterator[dict[str, ArrowArray]]:
    for batch in batches(columns=names):
        yield dict(zip(batch.column_names, batch.columns, strict=True))


def _by_way_of_disk(batches: Callable[..., Any], names: list[str]) -> Iterator[dict[str, ArrowArray]]:
    """Decode some columns at a time. Each open column holds megabytes of pages, however small the batch."""
    with tempfile.TemporaryFile() as spill:
        pieces = []  # per group of columns: where each of its batches starts
        for first in range(0, len(names), _MOST_COLUMNS_AT_ONCE):
            group = []
            for batch in batches(columns=names[first : first + _MOST_COLUMNS_AT_ONCE]):
                start = spill.tell()
                with pa.ipc.new_stream(spill, batch.schema) as writer:
                    writer.write_batch(batch)
                group.append(start)
            pieces.append(group)
        for starts in zip(*pieces, strict=True):
            columns: dict[str, ArrowArray] = {}
            for start in starts:
                spill.seek(start)
                batch = pa.ipc.open_stream(spill).read_next_batch()
                columns.update(zip(batch.column_names, batch.columns, strict=True))
            yield columns


def _repeated_key(value: str, n_rows: int) -> ArrowArray:
    """A categorical column, as pandas reads it."""
    categories = pa.array([None if value == _HIVE_NULL else value], pa.string())
    return pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int8), categories)
