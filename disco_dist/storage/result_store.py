"""The Zarr group of per-point results. A new result replaces the old one only once it is whole."""

import io
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import permutations
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import DamagedError, InputError, StoreError
from disco_dist.kernels import threads
from disco_dist.lazy import zarr
from disco_dist.storage.groups import (
    KIND,
    METADATA,
    attributes_if_readable,
    check_permission,
    is_barely_begun,
    own_attributes,
    read_attributes,
    remove,
    visible_entries,
    write_attributes,
)
from disco_dist.storage.location import Location
from disco_dist.storage.lock import check_held, exclusive

FORMAT_VERSION = 1
CHUNK_ROWS = 1 << 18
INCOMING = "incoming"
HEADER = {KIND: "result", "format_version": FORMAT_VERSION}
INDEX, PROJECTION = "pandas_index", "projection"
MODEL, MODEL_POINTS = "model", "model_points"
ALWAYS = {"scores", "cluster", "core_distance", "a", "b", "rival", "sparse", "far", "projection", "clusters"}
FILE_SUFFIXES = (".csv", ".tsv", ".parquet", ".npy", ".npz", ".json", ".html")
EVERY_CHUNK: Any = {"write_empty_chunks": True}  # so that an absent one is known to be lost

Columns = Mapping[str, Array]


def _check_replaceable(location: Location) -> None:
    """Refuse a place that holds anything but an earlier result."""
    if foreign := sorted(visible_entries(location) - {METADATA, INCOMING, INDEX, *ALWAYS, *_members(location)}):
        raise StoreError(f"{location} holds {foreign[0]!r}, which is no part of a result; it was left as it is.")


def _has_own_layout(location: Location) -> bool:
    return (location.entries() | (location / INCOMING).entries()) >= ALWAYS or is_barely_begun(location, INCOMING)


def _members(location: Location) -> list[str]:
    """The arrays and tables of the result in this place. Raises StoreError if something else is there."""
    try:
        return list((own_attributes(location, "result", FORMAT_VERSION, _has_own_layout) or {}).get("members", []))
    except DamagedError:
        names = location.entries()
        of_tune = {"labels", "candidates", MODEL, MODEL_POINTS} if "candidates" in names else set()
        return sorted(names & {INDEX, *ALWAYS, *of_tune})


@dataclass(frozen=True)
class StoredResult:
    """A result that is read lazily, from a store in which another may take its place at any time."""

    location: Location
    attributes: Mapping[str, Any]

    def column(self, name: str) -> Any:
        with self._opened() as store:
            return zarr.open_array(store, path=name, mode="r", zarr_format=3)

    def table(self, name: str) -> dict[str, Array]:
        """The columns of a table, or none if the result lacks it."""
        if name not in self.attributes["members"]:
            return {}
        with self._opened() as store:
            fields: Any = zarr.open_group(store, path=name, mode="r", zarr_format=3).attrs["columns"]
            return {field: np.asarray(self.column(f"{name}/{field}")[...]) for field in fields}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from disco_dist.storage.zarr_stores import PinnedStore

        try:
            yield PinnedStore(self.location.zarr_store(read_only=True), repr(self.location), self.attributes)
        except StoreError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedError(f"{self.location} is damaged: part of it cannot be read; score again.") from error


@dataclass(frozen=True)
class ArrayWriter:
    """The writer of an incoming result's arrays, which have a value per input row. It can be sent to tasks."""

    incoming: Location
    id: str

    def create(self, n_rows: int, chunk_rows: int, examples: Columns) -> None:
        for name, example in examples.items():
            _create(self.incoming / name, n_rows, example, chunk_rows)

    def is_current(self) -> bool:
        return (attributes_if_readable(self.incoming) or {}).get("id") == self.id

    def write(self, pieces: Iterable[tuple[slice, Columns]]) -> None:
        """Write ranges of rows. Each must be whole chunks, since tasks that share a chunk lose each other's rows."""
        opened = cache(lambda name: _open(self.incoming / name))
        for rows, arrays in pieces:
            for name, values in arrays.items():
                threads.stop_if_asked()
                if not self.is_current():  # this task has outlived its run
                    raise StoreError(f"another run is writing to {self.incoming}.")
                opened(name)[rows] = values


def write(
    location: Location,
    fill: Callable[[ArrayWriter], Mapping[str, Any]],
    tables: Mapping[str, Columns],
    attributes: Mapping[str, Any],
) -> StoredResult:
    """Store a result. `fill` writes its arrays and returns the description of its map. Tables become subgroups."""
    _check_replaceable(location)
    with exclusive(location):
        if attributes_if_readable(location) is None:
            write_attributes(location, {**HEADER, "complete": False, "members": _members(location)})
        _commit(location)
        incoming = location / INCOMING
        try:
            write_attributes(incoming, {"id": (writer := ArrayWriter(incoming, uuid.uuid4().hex)).id})
            description = fill(writer)
            for name, table in tables.items():
                for field, values in table.items():
                    _create(incoming / name / field, len(values), values)[...] = values
                write_attributes(incoming / name, {"columns": list(table)})
            members = sorted(visible_entries(incoming) - {METADATA})
            # From the shapes, since a listing over NFS may lag behind what workers have written.
            n_chunks = sum(_open(incoming / name).nchunks for name in members if name not in tables)
            listing = {"members": members, "n_files": n_chunks + _count_chunks(incoming, list(tables))}
            written = {**attributes, PROJECTION: description, **HEADER, **listing, "id": writer.id, "complete": True}
            write_attributes(incoming, written)
        except BaseException:
            remove(incoming)
            raise
        _commit(location)
    return StoredResult(location, written)


def _create(location: Location, length: int, example: Array, chunk_rows: int = CHUNK_ROWS) -> Any:
    return zarr.create_array(
        location.zarr_store(),
        shape=(length, *example.shape[1:]),
        dtype=example.dtype,
        chunks=(max(1, min(length, chunk_rows)), *example.shape[1:]),
        fill_value=np.nan if example.dtype.kind == "f" else None,
        compressors=zarr.codecs.BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"),  # type: ignore[attr-defined]
        config=EVERY_CHUNK,
    )


def _open(location: Location) -> Any:
    array = zarr.open_array(location.zarr_store(), mode="r+", zarr_format=3)
    return zarr.Array(zarr.AsyncArray(array.metadata, array.store_path, EVERY_CHUNK))


def _count_chunks(location: Location, members: list[str]) -> int:
    return sum(path.rpartition("/")[2].isdigit() for name in members for path in (location / name).files())


def _commit(location: Location) -> None:
    """Move a whole incoming result into place, or drop a partial one. Safe to repeat after a kill at any step."""
    incoming = location / INCOMING
    if "members" in (new := attributes_if_readable(incoming) or {}):
        old_members = (read_attributes(location) or {}).get("members", [])
        write_attributes(location, {**HEADER, "complete": False, "members": [*old_members, *new["members"]]})
        for name in set(old_members) - set(new["members"]):
            remove(location / name)
        for name in incoming.entries() & set(new["members"]):
            remove(location / name)
            _move(incoming / name, location / name)
        write_attributes(location, new)
        remove(incoming / METADATA)
    remove(incoming)


def _move(source: Location, target: Location) -> None:
    check_held(target)
    if source.is_local:
        os.rename(source.path, target.path)
    else:  # given two lists, fsspec reads no name as a pattern
        names = source.files()
        source.fs.copy([(source / name).path for name in names], [(target / name).path for name in names])


def open_verified(location: Location) -> StoredResult:
    attributes = own_attributes(location, "result", FORMAT_VERSION, _has_own_layout)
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


def index_to_table(index: Any) -> Columns:
    """A pandas index as the bytes of a Parquet file, with a column per level."""
    import pyarrow as pa

    levels = index.to_frame(index=False, name=list(map(str, range(index.nlevels))) if index.nlevels > 1 else "0")
    for level in levels:
        try:
            pa.array(levels[level])
        except (pa.ArrowException, OverflowError):  # objects of mixed or unknown types
            levels[level] = levels[level].map(str)
    levels.attrs["names"] = [name if isinstance(name, str | int | None) else str(name) for name in index.names]
    return {"parquet": np.frombuffer(levels.to_parquet(index=False), np.uint8)}


def index_from_table(table: Columns) -> Any:
    """The pandas index in a table of `index_to_table`, or None for an empty table."""
    if not table:
        return None
    import pandas as pd

    levels = pd.read_parquet(io.BytesIO(table["parquet"].data))
    return levels.set_index(list(levels)).index.set_names(levels.attrs["names"])


def check_out(out: str | os.PathLike[str] | Location, *inputs: Any) -> None:
    """Refuse an output that would replace anything but an earlier result, or that holds one of the inputs."""
    location = Location.of(out)
    if location.url.lower().endswith(FILE_SUFFIXES) and not location.exists():
        raise InputError(
            f"{location} is named like a file, but a result is a Zarr folder; name it like scores.zarr. "
            "The commands 'export' and 'report' make files from it."
        )
    for given in inputs:
        if isinstance(given, str | os.PathLike | Location) and location.holds(Location.of(given)):
            raise InputError(f"{location} holds an input of this run; write the result somewhere else.")
    _check_replaceable(location)
    check_permission(location)


def check_stores(stores: Iterable[str | os.PathLike[str] | Location | None], *inputs: Any) -> None:
    """Like `check_out`, for the several results of one run."""
    locations = [Location.of(store) for store in stores if store is not None]
    for one, other in permutations(locations, 2):
        if one.holds(other):
            raise InputError(f"{one} would hold two results or models; give each a place of its own.")
    for location in locations:
        check_out(location, *inputs)
