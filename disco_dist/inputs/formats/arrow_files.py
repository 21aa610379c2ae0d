"""Tables that Arrow reads a batch of records at a time: Parquet, its own files and streams, and JSON lines."""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from itertools import chain, zip_longest
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.json as arrow_json
import pyarrow.parquet as pq

from disco_dist.errors import InputError
from disco_dist.inputs.formats.frames import in_batches
from disco_dist.inputs.formats.text_table import opened_text
from disco_dist.inputs.messages import listing, reading
from disco_dist.inputs.tables.arrow_values import geometry_positions
from disco_dist.inputs.tables.table import ArrowArray, Batch, Table, TablePortion, rows_per_batch
from disco_dist.kernels import threads
from disco_dist.storage.location import Location

_BLOCK_CHARACTERS = 2**22
# With a buffer per column, a file written as one huge row group streams like any other.
_BUFFER_BYTES_IN_ALL = 2**26
_MOST_BUFFER_BYTES = 2**22
_MOST_COLUMNS_AT_ONCE = 128
_LARGE_ROW_GROUP_BYTES = 2**28
_VALUES_PER_PORTION = 2**22
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"

Records = Iterator[Mapping[str, ArrowArray]]  # batches of rows, as columns by name
Reader = Callable[[Any], Records]  # of a file or some row groups, with at least the columns of a schema


def open_arrow(name: str, files: Sequence[Location]) -> Table:
    schemas = _with_same_columns({file: next(_arrow_records(file, None)).schema for file in files})
    return _table(name, schemas, [partial(_arrow_records, file) for file in files])


def open_json_lines(name: str, files: Sequence[Location], encoding: str) -> Table:
    """Read the files through once for their schema, since a key or a fraction may first show in any line."""
    readers = [partial(_json_records, file, encoding) for file in files]
    return _table(name, [block.schema for read in readers for block in read(None)] or [pa.schema([])], readers)


def open_parquet(name: str, files: Mapping[Location, str]) -> Table:
    """Open Parquet files, each given with its path within their folder."""
    schemas, part_rows, readers, portions = {}, {}, [], []
    for location, path in files.items():
        with _opened_parquet(location) as file:
            schema, groups = file.schema_arrow, list(map(file.metadata.row_group, range(file.num_row_groups)))
        in_path = {unquote(key): unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]*)/", path)}
        keys = {key: value for key, value in in_path.items() if key not in schema.names}
        schemas[location] = reduce(pa.Schema.append, (pa.field(key, _repeated("", 0).type) for key in keys), schema)
        sizes = {number: group.num_rows for number, group in enumerate(groups) if group.num_rows}
        part_rows[location] = sum(sizes.values())
        if sizes:
            first = groups[min(sizes)]
            width = sum(first.column(at).num_values for at in range(first.num_columns)) // first.num_rows
            read = partial(_parquet_records, location, keys, width)
            readers.append(partial(read, list(sizes)))
            # A portion is a run of row groups, so that one large file spreads over tasks too.
            step = -(-_VALUES_PER_PORTION * len(sizes) // max(1, width * part_rows[location]))
            runs = (list(sizes)[run] for run in threads.slices(len(sizes), step))
            portions += [(partial(read, run), sum(sizes[number] for number in run)) for run in runs]
    filled = {location: schema for location, schema in schemas.items() if part_rows[location]}
    table = _table(name, _with_same_columns(filled or schemas), readers, portions)
    return replace(table, n_rows=sum(part_rows.values()), part_rows=list(part_rows.values()))


def _with_same_columns(schemas: Mapping[Location, Any]) -> list[Any]:
    (first, expected), *others = schemas.items()
    for file, schema in others:
        if difference := set(schema.names) ^ set(expected.names):
            raise InputError(
                f"{file!r} and {first!r} differ in the columns {listing(sorted(difference))}; "
                "the files of a folder must be parts of one table."
            )
    return list(schemas.values())


def _table(name: str, schemas: list[Any], readers: Sequence[Reader], runs: Sequence[tuple[Reader, int]] = ()) -> Table:
    """Make one table of files. Its portions are the `runs` of known length, or else the files."""
    with reading(name, "one table"):
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        index = (schema.pandas_metadata or {}).get("index_columns", [])
    batches = partial(_batches, name, schema)
    portions = [TablePortion(partial(batches, [read]), n_rows) for read, n_rows in runs or zip_longest(readers, ())]
    return Table(
        name,
        schema.names,
        partial(batches, readers),
        index_names=[column for column in index if isinstance(column, str)],
        geometry_positions=geometry_positions(schema),
        portions=portions if len(portions) > 1 else (),
    )


def _batches(name: str, schema: Any, readers: Sequence[Reader], positions: Sequence[int]) -> Iterator[Batch]:
    fields = [schema.field(position) for position in positions]
    with reading(name, "one table"):
        for columns in chain.from_iterable(read(pa.schema(fields)) for read in readers):
            batch = [columns[field.name].cast(field.type) for field in fields]
            yield from [batch] if isinstance(columns, dict) else in_batches(batch)  # Parquet's have the right size


def _arrow_records(location: Location, _wanted: Any) -> Iterator[Any]:
    """Yield an empty batch, which tells the schema, and then the file's own."""
    with reading(repr(location), "Arrow"), location.fs.open(location.path) as file:
        is_stream = location.read_bytes(6) != b"ARROW1"
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        yield reader.schema.empty_table()
        yield from reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))


def _json_records(location: Location, encoding: str, wanted: Any) -> Iterator[Any]:
    parsing = arrow_json.ParseOptions(wanted, unexpected_field_behavior="infer" if wanted is None else "ignore")
    with opened_text(location, encoding) as text, reading(repr(location), "JSON lines, with an object in each line"):
        while data := (text.read(_BLOCK_CHARACTERS) + text.readline()).encode():
            options = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
            yield arrow_json.read_json(pa.BufferReader(data), options, parsing)


@contextmanager
def _opened_parquet(location: Location, n_columns: int = 1) -> Iterator[Any]:
    buffer_size = min(_MOST_BUFFER_BYTES, _BUFFER_BYTES_IN_ALL // n_columns)
    open_file = pa.OSFile if location.is_local else partial(location.fs.open, cache_type="none")
    with reading(repr(location), "Parquet"), open_file(location.path) as file:
        yield pq.ParquetFile(file, pre_buffer=False, buffer_size=buffer_size, page_checksum_verification=True)


def _parquet_records(location: Location, keys: dict[str, str], width: int, groups: list[int], wanted: Any) -> Records:
    """Read some row groups. `keys` are from folders named KEY=VALUE, and `width` is the number of values in a row."""
    names = [name for name in wanted.names if name not in keys]
    with _opened_parquet(location, max(1, len(names))) as file:
        read = partial(file.iter_batches, rows_per_batch(width), groups, use_threads=False)
        is_large = any(file.metadata.row_group(group).total_byte_size > _LARGE_ROW_GROUP_BYTES for group in groups)
        is_spilled = is_large and len(names) > _MOST_COLUMNS_AT_ONCE
        for pieces in _by_way_of_disk(read, names) if is_spilled else ([batch] for batch in read(columns=names)):
            columns = {key: _repeated(value, len(pieces[0])) for key, value in keys.items()}
            for piece in pieces:
                columns.update(zip(piece.column_names, piece.columns, strict=True))
            yield columns


def _by_way_of_disk(read: Callable[..., Any], names: list[str]) -> Iterator[list[Any]]:
    """Yield each batch in pieces of some columns. An open column holds megabytes of pages, however small the batch."""
    with tempfile.TemporaryFile() as spill:
        starts: dict[int, list[int]] = {}  # per batch, of its pieces
        for first in range(0, len(names), _MOST_COLUMNS_AT_ONCE):
            for number, piece in enumerate(read(columns=names[first : first + _MOST_COLUMNS_AT_ONCE])):
                starts.setdefault(number, []).append(spill.tell())
                with pa.ipc.new_stream(spill, piece.schema) as writer:
                    writer.write_batch(piece)

        def piece_at(start: int) -> Any:
            spill.seek(start)
            return pa.ipc.open_stream(spill).read_next_batch()

        yield from (list(map(piece_at, batch)) for batch in starts.values())


def _repeated(value: str, n_rows: int) -> ArrowArray:
    """Make the categorical column of a folder's key, as pandas reads it."""
    categories = pa.array([None if value == _HIVE_NULL else value], pa.string())
    return pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int8), categories)
