"""The Zarr group of per-point results. A new result replaces the old one only once it is whole."""

import os
from collections.abc import Callable, Mapping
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
    is_leftover,
    own_attributes,
    read_attributes,
    remove,
    write_attributes,
)
from disco_dist.storage.location import Location
from disco_dist.storage.lock import exclusive

FORMAT_VERSION = 1
CHUNK_ROWS = 1 << 18
INCOMING = "incoming"
HEADER = {KIND: "result", "format_version": FORMAT_VERSION}

Column = Callable[[slice], Array]
Table = Mapping[str, Array]


def check_writable(location: Location) -> None:
    """Refuse a place that holds anything but an earlier result."""
    if (attributes := own_attributes(location, "result", FORMAT_VERSION)) is None:
        return
    ours = {METADATA, INCOMING, *attributes.get("members", ())}
    if foreign := sorted(name for name in entries(location) - ours if not is_leftover(name) and name[0] != "."):
        raise StoreError(f"{location} holds {foreign[0]!r}, which is no part of a result; it was left as it is.")


def write(
    location: Location,
    n_rows: int,
    columns: Mapping[str, Column],
    tables: Mapping[str, Table],
    attributes: Mapping[str, Any],
) -> None:
    """Stream each column, a value per input row, in blocks. Tables are small and become subgroups."""
    check_writable(location)
    with exclusive(location):
        if read_attributes(location) is None:
            write_attributes(location, {**HEADER, "complete": False})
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
            write_attributes(incoming, {**attributes, **HEADER, **listing, "complete": True})
        except BaseException:
            remove(incoming)
            raise
        _commit(location)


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
    if (new := read_attributes(incoming)) is not None:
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


def verified_attributes(location: Location) -> dict[str, Any]:
    attributes = own_attributes(location, "result", FORMAT_VERSION)
    if attributes is None:
        raise StoreError(f"there is no result at {location}.")
    if not attributes["complete"] and (location / INCOMING / METADATA).exists():
        with exclusive(location):
            _commit(location)
        attributes = read_attributes(location) or attributes
    if not attributes["complete"]:
        raise StoreError(f"{location} is an unfinished result; score again to complete it.")
    if _count_chunks(location, attributes["members"]) != attributes["n_files"]:
        raise DamagedError(f"{location} is damaged: some of its chunks are missing.")
    return attributes


def open_column(location: Location, name: str) -> Any:
    return zarr.open_array((location / name).zarr_store(read_only=True), mode="r", zarr_format=3)


def read_table(location: Location, name: str) -> dict[str, Array]:
    fields = (read_attributes(location / name) or {}).get("columns", [])
    return {field: np.asarray(open_column(location / name, field)[...]) for field in fields}
