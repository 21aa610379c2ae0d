"""Named bundles of arrays, through which the stages meet. A record is either whole or absent."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import zarr

from disco_dist.arrays import Array
from disco_dist.errors import DamagedError
from disco_dist.execution import process
from disco_dist.kernels import threads
from disco_dist.storage import raw_arrays
from disco_dist.storage.atomic import replace_bytes
from disco_dist.storage.groups import METADATA, entries, read_attributes, remove, write_attributes
from disco_dist.storage.location import Location
from disco_dist.storage.raw_arrays import Spec

WORK = "work"  # checkpoints, which end with the build
CHECKPOINT = ".arrays"
HEADER_BYTES = 4096
ALIGNMENT = 64


class Records(Protocol):
    def write(self, name: str, arrays: Mapping[str, Array]) -> None: ...

    def read(self, name: str, *fields: str) -> tuple[Array, ...]: ...

    def view(self, name: str, *fields: str) -> tuple[Array, ...]:
        """Like `read`, but cheap to repeat. The arrays are shared: do not write to them, or keep many."""

    def has(self, name: str) -> bool: ...

    def finished(self, folder: str) -> set[str]:
        """The names, within the folder, of its whole records."""

    def remove(self, folder: str) -> None: ...


@dataclass(frozen=True)
class MemoryRecords:
    """For a run on threads that keeps nothing and fits in memory."""

    held: dict[str, Mapping[str, Array]] = field(default_factory=dict)

    def write(self, name: str, arrays: Mapping[str, Array]) -> None:
        self.held[name] = dict(arrays)

    def read(self, name: str, *fields: str) -> tuple[Array, ...]:
        return tuple(self.held[name][field] for field in fields)

    view = read

    def has(self, name: str) -> bool:
        return name in self.held

    def finished(self, folder: str) -> set[str]:
        return {name.removeprefix(f"{folder}/") for name in list(self.held) if name.startswith(f"{folder}/")}

    def remove(self, folder: str) -> None:
        for name in self.finished(folder):
            del self.held[f"{folder}/{name}"]


@dataclass(frozen=True, kw_only=True)
class Overlay(MemoryRecords):
    """For one task that goes over a few records many times. It keeps all that it reads, and writes only to memory."""

    under: Records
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
    """A lasting record is a Zarr group of one-chunk arrays, whose attributes are written last.

    A checkpoint is a single file, since there are many: a header of JSON that lists its arrays, then their bytes.
    In scratch room, which has no `build`, every record is a checkpoint.
    """

    root: Location
    build: str = ""  # on every record, so that a straggler from a killed run cannot pass off its work as ours

    def _is_checkpoint(self, name: str) -> bool:
        return not self.build or name.startswith(WORK)

    def write(self, name: str, arrays: Mapping[str, Array]) -> None:
        threads.stop_if_asked()
        if self._is_checkpoint(name):
            _write_checkpoint(self.root / f"{name}{CHECKPOINT}", arrays, self.build)
        else:
            _write_group(self.root / name, arrays, self.build)

    def read(self, name: str, *fields: str) -> tuple[Array, ...]:
        return self._fetch(raw_arrays.read, name, fields)

    def view(self, name: str, *fields: str) -> tuple[Array, ...]:
        if self.root.is_local:
            return self._fetch(raw_arrays.mapped, name, fields)
        return process.cached((self.root, name, fields), lambda: self.read(name, *fields))

    def _fetch(self, get: Callable[[Location, Spec], Array], name: str, fields: tuple[str, ...]) -> tuple[Array, ...]:
        try:
            if self._is_checkpoint(name):
                file = self.root / f"{name}{CHECKPOINT}"
                header = json.loads(file.read_bytes(HEADER_BYTES))
                return tuple(get(file, Spec(**self._specs(header)[field])) for field in fields)
            specs = self._specs(read_attributes(self.root / name) or {})
            chunks = {field: "c" + "/0" * len(specs[field]["shape"]) for field in fields}
            return tuple(get(self.root / name / field / chunks[field], Spec(**specs[field])) for field in fields)
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            raise DamagedError(f"{self.root} is damaged: {name} is missing, corrupt, or from another build.") from error

    def _specs(self, header: Mapping[str, Any]) -> Any:
        if header["build"] != self.build:
            raise ValueError("written by another build")
        return header["arrays"]

    def has(self, name: str) -> bool:
        return (self.root / (f"{name}{CHECKPOINT}" if self._is_checkpoint(name) else f"{name}/{METADATA}")).exists()

    def finished(self, folder: str) -> set[str]:
        location = self.root / folder
        if self._is_checkpoint(folder):
            return {name.removesuffix(CHECKPOINT) for name in entries(location) if name.endswith(CHECKPOINT)}
        return {name for name in entries(location) - {METADATA} if self.has(f"{folder}/{name}")}

    def remove(self, folder: str) -> None:
        remove(self.root / folder)


def _write_checkpoint(location: Location, arrays: Mapping[str, Array], build: str) -> None:
    specs, parts, offset = {}, [], HEADER_BYTES
    for name, array in arrays.items():
        specs[name], padding = raw_arrays.describe(array, offset)._asdict(), -array.nbytes % ALIGNMENT
        parts += [raw_arrays.as_bytes(array), memoryview(bytes(padding))]
        offset += array.nbytes + padding
    parts.insert(0, memoryview(json.dumps({"build": build, "arrays": specs}).encode().ljust(HEADER_BYTES)))
    replace_bytes(location, *parts, durable=False)


def _write_group(location: Location, arrays: Mapping[str, Array], build: str) -> None:
    remove(location / METADATA)  # a task that runs again must not leave its half-rewritten record marked whole
    for name, array in arrays.items():
        zarr.create_array(
            (location / name).zarr_store(),
            shape=array.shape,
            dtype=array.dtype,
            chunks=(max(1, len(array)), *array.shape[1:]),
            compressors=None,
            overwrite=True,
            config={"write_empty_chunks": True},
        )[...] = array
    write_attributes(
        location,
        {"build": build, "arrays": {name: raw_arrays.describe(array)._asdict() for name, array in arrays.items()}},
    )
