"""Records: named sets of arrays, by which one stage passes its work to the next. A record is whole or absent."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import DamagedError
from disco_dist.execution import process
from disco_dist.kernels import threads
from disco_dist.lazy import zarr
from disco_dist.storage import raw_arrays
from disco_dist.storage.atomic import replace_bytes
from disco_dist.storage.groups import METADATA, write_attributes
from disco_dist.storage.location import Location
from disco_dist.storage.lock import check_held
from disco_dist.storage.raw_arrays import Spec
from disco_dist.storage.scratch import discard

WORK = "work"  # checkpoints, which end with the build
CHECKPOINT = ".arrays"
PART_INDEX = "part_index"
HEADER_BYTES = 4096
ALIGNMENT = 64
UNREADABLE = (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError)


@dataclass(frozen=True)
class MemoryRecords:
    """Records in a dictionary, for a run on threads that fits in memory. The methods are those of StoredRecords."""

    held: dict[str, Mapping[str, Array]] = field(default_factory=dict)

    def write(self, name: str, arrays: Mapping[str, Array]) -> None:
        self.held[name] = dict(arrays)

    def read(self, name: str, *fields: str) -> tuple[Array, ...]:
        return tuple(self.held[name][field] for field in fields)

    view = read

    def write_parts(self, name: str, arrays: Mapping[str, Array], sizes: Array) -> None:
        self.write(name, {**arrays, PART_INDEX: np.cumsum(np.pad(sizes, ((0, 0), (1, 0))), axis=1)})

    def read_part(self, name: str, part: int, *fields: str) -> tuple[Array, ...]:
        held = self.held[name]
        starts = dict(zip(held, held[PART_INDEX], strict=False))
        return tuple(held[field][slice(*starts[field][part : part + 2])] for field in fields)

    def has(self, name: str) -> bool:
        return name in self.held

    def finished(self, folder: str) -> set[str]:
        return {name.removeprefix(f"{folder}/") for name in list(self.held) if name.startswith(f"{folder}/")}

    def read_each(self, folder, names, *fields):
        return (self.read(f"{folder}/{name}", *fields) for name in names)

    def remove(self, *folders: str) -> None:
        for folder in folders:
            for name in self.finished(folder):
                del self.held[f"{folder}/{name}"]


@dataclass(frozen=True, kw_only=True)
class Overlay(MemoryRecords):
    """Records in memory on top of others, which it reads once and never writes. For a task that rereads a few."""

    under: "Records"
    viewed: dict[tuple[str, ...], tuple[Array, ...]] = field(default_factory=dict)

    def read(self, name: str, *fields: str) -> tuple[Array, ...]:
        if name in self.held:
            return super().read(name, *fields)
        if (key := (name, *fields)) not in self.viewed:
            self.viewed[key] = self.under.view(name, *fields)
        return self.viewed[key]

    view = read


@dataclass(frozen=True)
class StoredRecords:
    """Records in a folder or under a URL.

    A lasting record is a Zarr group of one-chunk arrays, whose attributes are written last. A checkpoint is a single
    file, since there are many: a header of JSON that lists its arrays, then their bytes. In a scratch folder, which
    has no `build`, every record is a checkpoint.
    """

    root: Location
    build: str = ""  # on every record, so that a task of a killed run cannot pass off its work as ours

    def _is_checkpoint(self, name: str) -> bool:
        return not self.build or name.startswith(WORK)

    def write(self, name: str, arrays: Mapping[str, Array]) -> None:
        threads.stop_if_asked()
        if self._is_checkpoint(name):
            self._write_checkpoint(name, arrays)
        else:
            self._write_group(name, arrays)

    def _write_checkpoint(self, name: str, arrays: Mapping[str, Array]) -> None:
        specs, parts, offset = {}, [], HEADER_BYTES
        for member, array in arrays.items():
            specs[member], padding = raw_arrays.describe(array, offset)._asdict(), -array.nbytes % ALIGNMENT
            parts += [raw_arrays.as_bytes(array), memoryview(bytes(padding))]
            offset += array.nbytes + padding
        header = json.dumps({"build": self.build, "arrays": specs}).encode().ljust(HEADER_BYTES)
        replace_bytes(self.root / f"{name}{CHECKPOINT}", header, *parts, durable=False)

    def _write_group(self, name: str, arrays: Mapping[str, Array]) -> None:
        """Write a lasting record. An equal one is left alone: the task may run twice, while others read its work."""
        group = self.root / name
        specs = {field: raw_arrays.describe(array)._asdict() for field, array in arrays.items()}
        with suppress(DamagedError, *UNREADABLE):
            if self._specs(name) != specs:  # while its arrays are replaced, it must not pass for whole
                check_held(group)
                (group / METADATA).unlink()
            else:
                self.read(name, *arrays)  # a power cut may have spared only the attributes
                return
        for member, array in arrays.items():
            replace_bytes(group / member / METADATA, _array_metadata(f"{name}/{member}", array), durable=False)
            threads.stop_if_asked()
            if array.size:
                replace_bytes(self._file(name, member, specs), raw_arrays.as_bytes(array), durable=False)
        write_attributes(group, {"build": self.build, "arrays": specs})

    def read(self, name: str, *fields: str) -> tuple[Array, ...]:
        return self._fetch(raw_arrays.read, name, fields)

    def view(self, name: str, *fields: str) -> tuple[Array, ...]:
        """Like `read`, but cheap to repeat. The arrays are shared: do not write to them, or keep many."""
        if self.root.is_local:
            return self._fetch(raw_arrays.mapped, name, fields)
        return process.cached((self, name, fields), lambda: self.read(name, *fields))

    def write_parts(self, name: str, arrays: Mapping[str, Array], sizes: Array) -> None:
        """Write a checkpoint whose parts can be read alone. `sizes` has a row per array, with each part's length."""
        index = [raw_arrays.index_parts(array, own) for array, own in zip(arrays.values(), sizes, strict=True)]
        self.write(name, {**arrays, PART_INDEX: np.stack(index, axis=1)})

    def read_part(self, name: str, part: int, *fields: str) -> tuple[Array, ...]:
        with self._reading(name):
            specs = {field: Spec(**spec) for field, spec in self._specs(name).items()}
            file = self.root / f"{name}{CHECKPOINT}"
            # Unchecked, since a wrong entry fails the checksum of the part that it leads to.
            (index,) = raw_arrays.read(file, specs[PART_INDEX].rows(part, 1), verify=False).tolist()
            entries = dict(zip(specs, index, strict=False))
            return tuple(raw_arrays.read(file, specs[field].rows(*entries[field])) for field in fields)

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except UNREADABLE as error:
            raise DamagedError(f"{self.root} is damaged: {name} is missing, corrupt, or from another build.") from error

    def _fetch(self, get: Callable[[Location, Spec], Array], name: str, fields: tuple[str, ...]) -> tuple[Array, ...]:
        with self._reading(name):
            specs = self._specs(name)
            return tuple(get(self._file(name, field, specs), Spec(**specs[field])) for field in fields)

    def _file(self, name: str, field: str, specs: Any) -> Location:
        if self._is_checkpoint(name):
            return self.root / f"{name}{CHECKPOINT}"
        return self.root / name / field / ("c" + "/0" * len(specs[field]["shape"]))

    def _specs(self, name: str) -> Any:
        is_checkpoint = self._is_checkpoint(name)
        file = self.root / (f"{name}{CHECKPOINT}" if is_checkpoint else f"{name}/{METADATA}")
        try:
            text = file.read_bytes(limit := HEADER_BYTES if is_checkpoint else None)
        except FileNotFoundError:
            if not file.is_local:
                raise
            file.parent.refresh()
            text = file.read_bytes(limit)
        header = json.loads(text) if is_checkpoint else json.loads(text)["attributes"]
        if header["build"] != self.build:
            raise ValueError("written by another build")
        return header["arrays"]

    def has(self, name: str) -> bool:
        try:
            self._specs(name)
        except UNREADABLE:
            return False
        return True

    def finished(self, folder: str) -> set[str]:
        """The names, within the folder, of its whole records."""
        (location := self.root / folder).refresh()
        if self._is_checkpoint(folder):
            return {name.removesuffix(CHECKPOINT) for name in location.entries() if name.endswith(CHECKPOINT)}
        return {name for name in location.entries() - {METADATA} if self.has(f"{folder}/{name}")}

    read_each = MemoryRecords.read_each

    def remove(self, *folders: str) -> None:
        for folder in folders:
            discard(self.root / folder)


Records = MemoryRecords | StoredRecords


def _array_metadata(path: str, array: Array) -> bytes:
    """An array's zarr.json. It is made in memory, since in a store Zarr would first delete by a pattern."""
    files: dict[str, Any] = {}
    chunks = tuple(max(1, size) for size in array.shape)
    place = zarr.storage.StorePath(zarr.storage.MemoryStore(files), path)
    zarr.create_array(place, shape=array.shape, dtype=array.dtype, chunks=chunks, compressors=None, zarr_format=3)
    return bytes(files[f"{path}/{METADATA}"].to_bytes())


@dataclass(frozen=True)
class Shuffle:
    """An all-to-all exchange between tasks: a record per sender, with a part for each receiver."""

    records: Records
    folder: str
    fields: tuple[str, ...]
    n_senders: int

    def send(self, sender: int, arrays: Sequence[Array], sizes: Array | Sequence[Array]) -> None:
        """Write arrays that are sorted by receiver. `sizes` has each one's rows, for all arrays or for each."""
        per_field = np.broadcast_to(sizes, (len(arrays), np.shape(sizes)[-1]))
        self.records.write_parts(f"{self.folder}/{sender}", dict(zip(self.fields, arrays, strict=True)), per_field)

    def parcels(self, receiver: int) -> Iterator[tuple[Array, ...]]:
        """What each sender has for this receiver. Do not write to the arrays."""
        for sender in range(self.n_senders):
            yield self.records.read_part(f"{self.folder}/{sender}", receiver, *self.fields)

    def receive(self, receiver: int) -> list[Array]:
        return [np.concatenate(field) for field in zip(*self.parcels(receiver), strict=True)]
