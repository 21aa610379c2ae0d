"""Tables that Arrow reads a batch of records at a time: its own files and streams, and JSON lines."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.json as arrow_json

from disco_dist.inputs.formats.frames import in_batches
from disco_dist.inputs.formats.text_table import opened_text
from disco_dist.inputs.messages import reading
from disco_dist.inputs.tables.geometries import geometry_positions
from disco_dist.inputs.tables.table import Batch, Table, TablePortion, check_same_columns
from disco_dist.storage.location import Location

_BLOCK_CHARACTERS = 2**22

Records = Callable[[Location, Any], Iterator[Any]]  # of a file, with at least the columns of a schema


def open_arrow(name: str, parts: Sequence[Location]) -> Table:
    schemas = {part: next(_arrow_records(part, None)).schema for part in parts}
    check_same_columns({part: schema.names for part, schema in schemas.items()})
    return _table(name, parts, list(schemas.values()), _arrow_records)


def open_json_lines(name: str, parts: Sequence[Location], encoding: str) -> Table:
    """The files are read through once, since a key or a fraction may first show in any line."""
    records = partial(_json_records, encoding)
    return _table(name, parts, [block.schema for part in parts for block in records(part, None)], records)


def _table(name: str, parts: Sequence[Location], schemas: list[Any], records: Records) -> Table:
    with reading(name, "one table"):
        schema = pa.unify_schemas(schemas or [pa.schema([])], promote_options="permissive")
    return Table(
        name,
        schema.names,
        partial(_batches, records, schema, parts),
        index_names=[key for key in (schema.pandas_metadata or {}).get("index_columns", []) if isinstance(key, str)],
        geometry_positions=geometry_positions(schema),
        portions=[TablePortion(partial(_batches, records, schema, [part])) for part in parts if len(parts) > 1],
    )


def _batches(records: Records, schema: Any, parts: Sequence[Location], positions: Sequence[int]) -> Iterator[Batch]:
    wanted = pa.schema([schema.field(position) for position in positions])
    for part in parts:
        with reading(repr(part), "a part of one table"):
            for block in records(part, wanted):
                yield from in_batches([block.column(field.name).cast(field.type) for field in wanted])


def _arrow_records(location: Location, _wanted: Any) -> Iterator[Any]:
    """An empty batch comes first, which tells the schema."""
    with reading(repr(location), "Arrow"), location.fs.open(location.path) as file:
        is_stream = location.read_bytes(6) != b"ARROW1"
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        yield reader.schema.empty_table()
        yield from reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))


def _json_records(encoding: str, location: Location, wanted: Any) -> Iterator[Any]:
    parsing = arrow_json.ParseOptions(wanted, unexpected_field_behavior="infer" if wanted is None else "ignore")
    with opened_text(location, encoding) as text, reading(repr(location), "JSON lines, with an object in each line"):
        while data := (text.read(_BLOCK_CHARACTERS) + text.readline()).encode():
            options = arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1)
            yield arrow_json.read_json(pa.BufferReader(data), options, parsing)
