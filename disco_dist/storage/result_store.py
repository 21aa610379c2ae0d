"""The Zarr group of per-point results. A new result replaces the old one only once it is whole."""

import os
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from disco_dist.arrays import Array
from disco_dist.errors import DamagedError, StoreError
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.storage.groups import (
    KIND,
    METADATA,
    copy,
    entries,
    is_barely_begun,
    own_attributes,
    read_attributes,
    remove,
    visible_entries,
    write_attributes,
)
from disco_dist.storage.location import Location
from disco_dist.storage.lock import exclusive
from disco_dist.storage.result_reader import StoredResult

FORMAT_VERSION = 1
CHUNK_ROWS = 1 << 18
INCOMING = "incoming"
HEADER = {KIND: "result", "format_version": FORMAT_VERSION}
INDEX = "pandas_index"
ALWAYS = {"scores", "cluster", "core_distance", "a", "b", "rival", "sparse", "far", "projection", "clusters"}

Column = Callable[[slice], Array]
Columns = Mapping[str, Array]


def check_writable(location: Location) -> None:
    """Refuse a place that holds anything but an earlier result."""
    if foreign := sorted(visible_entries(location) - {METADATA, INCOMING, INDEX, *ALWAYS, *_members(location)}):
        raise StoreError(f"{location} holds {foreign[0]!r}, which is no part of a result; it was left as it is.")


def _own_attributes(location: Location) -> dict[str, Any] | None:
    return own_attributes(location, "result", FORMAT_VERSION, _has_own_layout)


def _has_own_layout(location: Location) -> bool:
    return (entries(location) | entries(location / INCOMING)) >= ALWAYS or is_barely_begun(location, INCOMING)


def _members(location: Location) -> list[str]:
    """What the result there consists of. Raises StoreError if something else is there."""
    try:
        return list((_own_attributes(location) or {}).get("members", []))
    except DamagedError:
        names = entries(location)
        return sorted(names & {*ALWAYS, INDEX, *["labels", "candidates"] * ("candidates" in names)})


def _attributes_if_readable(location: Location) -> dict[str, Any] | None:
    with suppress(DamagedError):
        return read_attributes(location)
    return None


def write(
    location: Location,
    n_rows: int,
    columns: Mapping[str, Column],
    tables: Mapping[str, Columns],
    attributes: Mapping[str, Any],
) -> StoredResult:
    """Stream each column, a value per input row, in blocks. Tables are small and become subgroups."""
    check_writable(location)
    with exclusive(location):
        if _attributes_if_readable(location) is None:
            write_attributes(location, {**HEADER, "complete": False, "members": _members(location)})
        _commit(location)
        incoming = location / INCOMING
        try:
            arrays = {name: _create(incoming / name, n_rows, column(slice(0, 1))) for name, column in columns.items()}

            def write_block(_: None, rows: slice) -> None:
                for name, column in columns.items():
                    arrays[name][rows] = column(rows)

            # On this process's threads, because the dendrogram is here.
            with Runner() as runner:
                runner.map("Writing scores", write_block, None, threads.slices(n_rows, CHUNK_ROWS))
            for name, table in tables.items():
                for field, values in table.items():
                    _create(incoming / name / field, len(values), values)[...] = values
                write_attributes(incoming / name, {"columns": list(table)})
            listing = {"members": [*columns, *tables], "n_files": _count_chunks(incoming, [*columns, *tables])}
            written = {**attributes, **HEADER, **listing, "id": uuid.uuid4().hex, "complete": True}
            write_attributes(incoming, written)
        except BaseException:
            remove(incoming)
            raise
        _commit(location)
    return StoredResult(location, written)


def _create(location: Location, length: int, example: Array) -> Any:
    return zarr.create_array(
        location.zarr_store(),
        shape=(length, *example.shape[1:]),
        dtype=example.dtype,
        chunks=(max(1, min(length, CHUNK_ROWS)), *example.shape[1:]),
        fill_value=np.nan if example.dtype.kind == "f" else None,
        compressors=BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"),
        config={"write_empty_chunks": True},
    )


def _count_chunks(location: Location, members: list[str]) -> int:
    return sum(path.rpartition("/")[2].isdigit() for name in members for path in (location / name).files())


def _commit(location: Location) -> None:
    """Move a whole incoming result into place, or drop a partial one. Safe to repeat after a kill at any step."""
    incoming = location / INCOMING
    if "members" in (new := _attributes_if_readable(incoming) or {}):
        old_members = (read_attributes(location) or {}).get("members", [])
        write_attributes(location, {**HEADER, "complete": False, "members": [*old_members, *new["members"]]})
        for name in set(old_members) - set(new["members"]):
            remove(location / name)
        for name in entries(incoming) & set(new["members"]):
            remove(location / name)
            if location.is_local:
                os.rename((incoming / name).path, (location / name).path)
            else:
                copy(incoming / name, location / name)
        write_attributes(location, new)
        remove(incoming / METADATA)
    remove(incoming)


def open_verified(location: Location) -> StoredResult:
    attributes = _own_attributes(location)
    if attributes is None:
        raise StoreError(f"there is no result at {location}.")
    if not attributes.get("complete") and (location / INCOMING / METADATA).exists():
        with exclusive(location):
            _commit(location)
        attributes = read_attributes(location) or attributes
    if not attributes.get("complete"):
        raise StoreError(f"{location} is an unfinished result; score again to complete it.")
    if _count_chunks(location, attributes.get("members", [])) != attributes.get("n_files"):
        raise DamagedError(f"{location} is damaged: some of its chunks are missing.")
    return StoredResult(location, attributes)
