"""The Zarr group of per-point results. A new result replaces the old one only once it is whole."""

import io
import os
import uuid
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import DamagedError, InputError, StoreError
from disco_dist.lazy import pd, zarr
from disco_dist.storage.atomic import replace_bytes, write_files
from disco_dist.storage.groups import (
    KIND,
    METADATA,
    array_files,
    attributes_if_readable,
    check_permission,
    group_metadata,
    is_barely_begun,
    own_attributes,
    read_attributes,
    remove,
    visible_entries,
    write_attributes,
)
from disco_dist.storage.location import Location
from disco_dist.storage.lock import check_held, exclusive
from disco_dist.storage.scratch import Scratch

FORMAT_VERSION = 1
CHUNK_ROWS = 1 << 18
INCOMING = "incoming"
HEADER = {KIND: "result", "format_version": FORMAT_VERSION}
INDEX, PROJECTION = "pandas_index", "projection"
MODEL, MODEL_POINTS, MODEL_VALUES, MODEL_SMOOTHED = "model", "model_points", "model_values", "model_smoothed"
TO_REVIEW = DOUBTFUL, JOINED, DENSE_NOISE = "doubtful", "joined", "dense_noise"
OF_TUNE = {"labels", "candidates", "layers", "nesting", MODEL, MODEL_POINTS, MODEL_VALUES, MODEL_SMOOTHED}
NOT_REPORTED = OF_TUNE - {"candidates", "nesting"}
FETCHED_AT_ONCE = 32  # chunks, of up to 2 MB each
ALWAYS = {"scores", "cluster", "core_distance", "a", "b", "rival", "sparse", "far", "projection", "clusters"}
FILE_SUFFIXES = (".csv", ".tsv", ".parquet", ".npy", ".npz", ".json", ".html")

Columns = Mapping[str, Array]


def _check_replaceable(location: Location) -> None:
    """Refuse a place that holds anything but an earlier result."""
    names, members = location.together(partial(visible_entries, location), partial(_members, location))
    for name in sorted(names - {METADATA, INCOMING, INDEX, *ALWAYS, *members}):
        if not (location / name).is_empty_prefix():
            raise StoreError(f"{location} holds {name!r}, which is no part of a result; it was left as it is.")


def _has_own_layout(location: Location) -> bool:
    return (location.entries() | (location / INCOMING).entries()) >= ALWAYS or is_barely_begun(location, INCOMING)


def _members(location: Location) -> list[str]:
    """The arrays and tables of the result in this place. Raises StoreError if something else is there."""
    try:
        return list((own_attributes(location, "result", FORMAT_VERSION, _has_own_layout) or {}).get("members", []))
    except DamagedError:
        names = location.entries()
        return sorted(names & {INDEX, *TO_REVIEW, *ALWAYS, *(OF_TUNE if "candidates" in names else ())})


@dataclass(frozen=True)
class StoredResult:
    """A result that is read lazily, from a store in which another may take its place at any time."""

    location: Location
    attributes: Mapping[str, Any]
    copy: Location | None = None  # on this machine, to be read in its place

    def column(self, name: str) -> Any:
        with self._opened() as store:
            return zarr.open_array(store, path=name, mode="r", zarr_format=3)

    def table(self, name: str) -> dict[str, Array]:
        """The columns of a table, or none if the result lacks it."""
        if name not in self.attributes["members"]:
            return {}
        with self._opened() as store:
            fields: Any = zarr.open_group(store, path=name, mode="r", zarr_format=3).attrs["columns"]
            columns = self.location.each(lambda own: np.asarray(self.column(f"{name}/{own}")[...]), fields)
            return dict(zip(fields, columns, strict=True))

    @contextmanager
    def fetched(self) -> Iterator["StoredResult"]:
        """The same result from a temporary copy, for a reader that passes over a remote one several times."""
        with Scratch.inside(None) as scratch:
            copy, wanted = scratch.fresh(), set(self.attributes["members"]) - NOT_REPORTED

            def fetch(path: str) -> None:
                with suppress(FileNotFoundError):  # the check below, or a read, says why
                    replace_bytes(copy / path, (self.location / path).read_bytes(), durable=False)

            paths = [path for path in self.location.files() if path.split("/")[0] in wanted]
            list(self.location.each(fetch, paths, FETCHED_AT_ONCE))
            fetch(METADATA)  # last, since a writer changes the attributes before it touches any member
            yield replace(self, copy=copy)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        from disco_dist.storage.zarr_stores import PinnedStore

        try:
            yield PinnedStore(
                (self.copy or self.location).zarr_store(read_only=True), repr(self.location), self.attributes
            )
        except StoreError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise DamagedError(f"{self.location} is damaged: part of it cannot be read; score again.") from error


@dataclass(frozen=True)
class ArrayWriter:
    """The writer of an incoming result's arrays, which have a value per input row. It can be sent to tasks."""

    incoming: Location
    id: str
    layouts: dict[str, tuple[int, int, Array]] = field(default_factory=dict)  # the rows, a chunk's, and an example

    def declare(self, n_rows: int, chunk_rows: int, examples: Columns) -> None:
        self.layouts.update({name: (n_rows, chunk_rows, example[:0].copy()) for name, example in examples.items()})

    def announce(self) -> None:
        """Let workers see that this result is the one to be written."""
        write_attributes(self.incoming, {"id": self.id})

    def is_current(self) -> bool:
        return (attributes_if_readable(self.incoming) or {}).get("id") == self.id

    def write(self, rows: slice, arrays: Columns, is_announced: bool = False) -> None:
        """Write a range of rows. It must be whole chunks, since tasks that share a chunk lose each other's rows."""
        if is_announced and not self.is_current():  # this task has outlived its run
            raise StoreError(f"another run is writing to {self.incoming}.")

        def write_one(name: str) -> None:
            files = _files(name, *self.layouts[name], rows, arrays[name])
            write_files(self.incoming, {path: file for path, file in files.items() if not path.endswith(METADATA)})

        list(self.incoming.each(write_one, arrays))


def write(
    location: Location,
    fill: Callable[[ArrayWriter], Mapping[str, Any]],
    tables: Mapping[str, Columns],
    attributes: Mapping[str, Any],
    by_tasks: bool,
) -> StoredResult:
    """Store a result. `fill` writes its arrays and returns the description of its map. Tables become subgroups."""
    with exclusive(location):
        incoming, own = location / INCOMING, partial(attributes_if_readable, location)
        _, names, earlier = location.together(
            partial(_check_replaceable, location), partial(visible_entries, location), own
        )
        if earlier is None:
            # A move on object storage is a copy, and a first result needs none, unless a task might outlive its run.
            incoming = incoming if names or by_tasks or location.is_local else location
            members = sorted({*ALWAYS, *OF_TUNE, *tables}) if incoming == location else []
            earlier = {**HEADER, "complete": False, "members": _members(location) if names else members}
            write_attributes(location, earlier)
        if INCOMING in names:
            earlier = _recover(location, earlier)
        try:
            description, files = fill(writer := ArrayWriter(incoming, uuid.uuid4().hex)), dict[str, bytes]()
            for name, table in tables.items():
                files[f"{name}/{METADATA}"] = group_metadata({"columns": list(table)})
                for column, values in table.items():
                    files |= _files(f"{name}/{column}", len(values), CHUNK_ROWS, values, slice(None), values)
            n_chunks = _count_chunks(files, tables)
            for name, (n_rows, chunk_rows, example) in writer.layouts.items():
                files |= _files(name, n_rows, chunk_rows, example, slice(0), example)
                n_chunks += -(-n_rows // chunk_rows)
            write_files(incoming, files)
            listing = {"members": sorted([*writer.layouts, *tables]), "n_files": n_chunks}
            written = {**attributes, PROJECTION: description, **HEADER, **listing, "id": writer.id, "complete": True}
            write_attributes(incoming, written)
        except BaseException:
            remove(location / INCOMING)
            raise
        if incoming != location:
            _commit(location, earlier, written)
    return StoredResult(location, written)


def amend_summary(location: Location, **keys: Any) -> None:
    """Add to the summary of a whole result, in one atomic step."""
    with exclusive(location):
        attributes = read_attributes(location) or {}
        write_attributes(location, attributes | {"summary": attributes["summary"] | keys})


def _files(path: str, length: int, chunk_rows: int, example: Array, rows: slice, values: Array) -> dict[str, bytes]:
    """The metadata of an array, and the chunks of these rows."""
    return array_files(
        path,
        lambda array: len(values) and array.__setitem__(rows, values),
        shape=(length, *example.shape[1:]),
        dtype=example.dtype,
        chunks=(max(1, min(length, chunk_rows)), *example.shape[1:]),
        fill_value=np.nan if example.dtype.kind == "f" else None,
        compressors=zarr.codecs.BloscCodec(cname="lz4", clevel=1, shuffle="shuffle"),  # type: ignore[attr-defined]
        config={"write_empty_chunks": True},  # so that an absent one is known to be lost
    )


def _count_chunks(paths: Iterable[str], members: Container[str]) -> int:
    return sum(path.split("/")[0] in members and path.rpartition("/")[2].isdigit() for path in paths)


def _recover(location: Location, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Finish the commit of a run that was killed, or drop its partial result. Returns the attributes that then hold."""
    new = attributes_if_readable(location / INCOMING) or {}
    if "members" in new and not (earlier.get("complete") and earlier.get("id") == new.get("id", "")):
        _commit(location, earlier, new)
        return new
    remove(location / INCOMING)
    return dict(earlier)


def _commit(location: Location, earlier: Mapping[str, Any], new: Mapping[str, Any]) -> None:
    """Move a whole incoming result into place. Safe to repeat after a kill at any step."""
    incoming, old, members = location / INCOMING, set(earlier.get("members", [])), set(new["members"])
    withdraw = partial(write_attributes, location, {**HEADER, "complete": False, "members": sorted(old | members)})
    paths = location.together(withdraw, incoming.entries if location.is_local else incoming.files)[1]
    moving = members & {path.split("/")[0] for path in paths}
    list(location.each(remove, [location / name for name in old if name in moving or name not in members]))
    check_held(location)
    if location.is_local:
        for name in moving:
            remove(location / name)
            os.rename((incoming / name).path, (location / name).path)
    else:  # each by itself, so that no name is read as a pattern
        copied = [path for path in paths if path.split("/")[0] in moving]
        list(location.each(lambda path: (incoming / path).copy_to(location / path), copied))
    write_attributes(location, new)
    remove(incoming, paths)


def open_verified(location: Location) -> StoredResult:
    attributes = own_attributes(location, "result", FORMAT_VERSION, _has_own_layout)
    if attributes is None:
        raise StoreError(f"there is no result at {location}.")
    if not attributes.get("complete") and (location / INCOMING / METADATA).exists():
        with exclusive(location):
            attributes = _recover(location, read_attributes(location) or attributes)
    if not attributes.get("complete"):
        raise StoreError(f"{location} is an unfinished result; score again to complete it.")
    if _count_chunks(location.files(), attributes.get("members", [])) != attributes.get("n_files"):
        raise DamagedError(f"{location} is damaged: some of its chunks are missing.")
    return StoredResult(location, attributes)


def index_to_table(index: Any) -> Columns:
    """A pandas index as the bytes of a Parquet file, with a column per level."""
    import pyarrow as pa

    levels = index.to_frame(index=False, name=list(map(str, range(index.nlevels))) if index.nlevels > 1 else "0")
    for level in levels:
        try:
            pa.array(levels[level])
        except pa.ArrowException, OverflowError:  # objects of mixed or unknown types
            levels[level] = levels[level].map(str)
    levels.attrs["names"] = [name if isinstance(name, str | int | None) else str(name) for name in index.names]
    return {"parquet": np.frombuffer(levels.to_parquet(index=False), np.uint8)}


def index_from_table(table: Columns) -> Any:
    """The pandas index in a table of `index_to_table`, or None for an empty table."""
    if not table:
        return None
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
