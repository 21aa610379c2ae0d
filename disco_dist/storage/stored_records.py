"""Records in a folder or on object storage."""

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import DamagedError
from disco_dist.execution import cache
from disco_dist.kernels import threads
from disco_dist.storage import raw_arrays
from disco_dist.storage.atomic import replace_bytes, write_files
from disco_dist.storage.groups import METADATA, array_files, group_metadata
from disco_dist.storage.location import IN_FLIGHT, Location
from disco_dist.storage.lock import check_held
from disco_dist.storage.raw_arrays import Spec
from disco_dist.storage.records import WORK, Parts, Records
from disco_dist.storage.scratch import discard

CHECKPOINT = ".arrays"
PART_INDEX = "part_index"
HEADER_BYTES, HEAD_BYTES = 4096, 16_384  # the first request takes the head, which holds all of a small record
ALIGNMENT = 64
PAGES_APART = 12  # in one request, since those between cost less than another
UNREADABLE = (FileNotFoundError, NotADirectoryError, KeyError, TypeError, ValueError)


@dataclass(frozen=True)
class StoredRecords(Records):
    """Records in a folder or under a URL.

    A lasting record is a Zarr group of one-chunk arrays, whose attributes are written last. A checkpoint is a single
    file, since there are many: a header of JSON that lists its arrays, their bytes from the smallest on, and then its
    parts. In a scratch folder, which has no `build`, every record is a checkpoint.
    """

    root: Location
    build: str = ""  # on every record, so that a task of a killed run cannot pass off its work as ours
    is_new: bool = field(default=False, compare=False)  # no earlier run has left any

    @property
    def is_remote(self) -> bool:  # type: ignore[override]
        return not self.root.is_local

    def _is_checkpoint(self, name: str) -> bool:
        return not self.build or name.startswith(WORK)

    def write(
        self,
        name: str,
        arrays: Mapping[str, Array],
        parts: Parts = (),
        *,
        reported: Collection[str] = (),
        paged: Collection[str] = (),
    ) -> None:
        threads.stop_if_asked()
        paged = paged if self.is_remote else ()
        if self._is_checkpoint(name):
            head = self._write_checkpoint(name, arrays, parts, paged)
        else:
            head = self._write_group(name, arrays, paged)
        if self.is_remote:
            cache.remember((self, name), (np.frombuffer(head, np.uint8),))
            for number, part in enumerate(parts):
                cache.remember((self, name, number), part)
            for member, array in arrays.items():
                cache.remember((self, name, member), (array,), member in reported)

    def _write_checkpoint(self, name: str, arrays: Mapping[str, Array], parts: Parts, paged: Collection[str]) -> bytes:
        specs, body, tail, offset = {}, [], [], HEADER_BYTES
        if parts:
            # Per part: its end, its checksum, and the rows of each array.
            index = np.zeros((len(parts), 2 + len(parts[0])), np.uint64)
            index[:, 2:] = [[len(array) for array in part] for part in parts]
            for number in np.flatnonzero(index.any(axis=1)).tolist():
                tail += (own := [piece for array in parts[number] for piece in _padded(array)])
                index[number, :2] = sum(map(len, own)), np.uint64(int(raw_arrays.checksum(*own), 16))
            index[:, 0], arrays = np.cumsum(index[:, 0]), {**arrays, PART_INDEX: index}
        for member, array in sorted(arrays.items(), key=lambda item: item[1].nbytes):
            specs[member] = raw_arrays.describe(array, offset, member in paged)
            body += _padded(array)
            offset += _aligned(array.nbytes)
        kinds = [(array.dtype.str, array.shape[1:]) for array in (parts[0] if parts else ())]
        header = json.dumps({"build": self.build, "arrays": specs, "parts": kinds, "parts_offset": offset}).encode()
        replace_bytes(self.root / f"{name}{CHECKPOINT}", header.ljust(HEADER_BYTES), *body, *tail, durable=False)
        return header

    def _write_group(self, name: str, arrays: Mapping[str, Array], paged: Collection[str]) -> bytes:
        """Write a lasting record. An equal one stays whole: the task may run twice, while others read its work."""
        specs = {member: raw_arrays.describe(array, 0, member in paged) for member, array in arrays.items()}
        if not self.is_remote:  # where, unlike in an object store, a power cut may undo writes in any order
            with suppress(DamagedError, *UNREADABLE):
                if self._header(name)["arrays"] != specs:  # while its arrays are replaced, it must not pass for whole
                    check_held(self.root / name)
                    (self.root / name / METADATA).unlink()
                else:
                    self.read(name, *arrays)  # it may have spared only the attributes
                    return b""
        files: dict[str, Any] = {}
        for member, array in arrays.items():
            path, chunks = f"{name}/{member}", tuple(max(1, size) for size in array.shape)
            files |= array_files(path, shape=array.shape, dtype=array.dtype, chunks=chunks, compressors=None)
            files |= {_chunk(name, member, array.shape): raw_arrays.as_bytes(array)} if array.size else {}
        write_files(self.root, files)
        write_files(self.root, {f"{name}/{METADATA}": (head := group_metadata({"build": self.build, "arrays": specs}))})
        return head

    def read(self, name: str, *fields: str) -> tuple[Array, ...]:
        held = {member: cache.recall((self, name, member)) if self.is_remote else None for member in fields}
        if missing := [member for member, entry in held.items() if entry is None]:
            with self._reading(name):
                head = self._head(name)
                load = partial(self._load, name, self._header(name, head), head if self._is_checkpoint(name) else None)
                held |= zip(missing, self.root.each(load, missing), strict=True)
        return tuple(held[member][0] for member in fields)  # type: ignore[index]

    def _load(self, name: str, header: Any, head: Array | None, member: str) -> tuple[Array, ...]:
        return self._kept((self, name, member), raw_arrays.read(*self._place(name, member, header), head))

    def _kept(self, key: tuple[Any, ...], *arrays: Array) -> tuple[Array, ...]:
        return cache.remember(key, arrays) if self.is_remote else arrays

    def view(self, name: str, *fields: str) -> tuple[Array, ...]:
        if self.is_remote:
            return self.read(name, *fields)
        with self._reading(name):
            header = self._header(name)
            return tuple(raw_arrays.mapped(*self._place(name, member, header)) for member in fields)

    def read_part(self, name: str, part: int) -> tuple[Array, ...]:
        if held := cache.recall((self, name, part)):
            return held
        with self._reading(name):
            header = self._header(name, head := self._head(name))
            file, index = self._place(name, PART_INDEX, header)
            # Unchecked, since a wrong entry fails the checksum of the part that it leads to.
            entries = raw_arrays.read(file, index.rows(max(0, part - 1), part + 1), head).tolist()
            start, (stop, checksum, *lengths) = entries[0][0] if part else 0, entries[-1]
            spec = Spec("u1", [stop - start], f"{checksum:016x}" * any(lengths), header["parts_offset"] + start)
            data, arrays = raw_arrays.read(file, spec, head), []
            for (dtype, shape), length in zip(header["parts"], lengths, strict=True):
                arrays.append(array := np.ndarray((length, *shape), dtype, data))
                data = data[_aligned(array.nbytes) :]
        return self._kept((self, name, part), *arrays)

    def read_pages(self, name: str, field: str, pages: Array) -> Array:
        if whole := cache.recall((self, name, field)):
            starts = raw_arrays.page_starts(len(whole[0]))
            return np.concatenate([whole[0][slice(*starts[page : page + 2])] for page in pages])
        held = {page: cache.recall((self, name, field, page)) for page in pages.tolist()}
        with self._reading(name):
            file, spec = self._place(name, field, self._header(name))
            starts = raw_arrays.page_starts(spec.shape[0]).tolist()

            def load(run: Array) -> None:
                rows = raw_arrays.read(file, spec.rows(first := starts[run[0]], starts[run[-1] + 1]))
                for page in run.tolist():
                    raw_arrays.verify(own := rows[starts[page] - first : starts[page + 1] - first], spec.pages[page])
                    held[page] = self._kept((self, name, field, page), own)

            if len(missing := np.array([page for page, entry in held.items() if entry is None])):
                list(self.root.each(load, np.split(missing, np.flatnonzero(np.diff(missing) > PAGES_APART) + 1)))
        return np.concatenate([entry[0] for entry in held.values() if entry])

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (*UNREADABLE, IndexError) as error:
            raise DamagedError(f"{self.root} is damaged: {name} is missing, corrupt, or from another build.") from error

    def _place(self, name: str, member: str, header: Any) -> tuple[Location, Spec]:
        spec = Spec(**header["arrays"][member])
        path = f"{name}{CHECKPOINT}" if self._is_checkpoint(name) else _chunk(name, member, spec.shape)
        return self.root / path, spec

    def _head(self, name: str) -> Array:
        """The first bytes of a checkpoint, or the attributes of a lasting record."""
        if held := cache.recall((self, name)):
            return held[0]
        is_checkpoint = self._is_checkpoint(name)
        file = self.root / (f"{name}{CHECKPOINT}" if is_checkpoint else f"{name}/{METADATA}")
        try:
            text = file.read_bytes(limit := HEAD_BYTES if is_checkpoint else None)
        except FileNotFoundError:
            if not file.is_local:
                raise
            file.parent.refresh()
            text = file.read_bytes(limit)
        head = np.frombuffer(text, np.uint8)
        if self.is_remote:
            self._header(name, head)  # raises for that of another build, which ours may yet replace
        return self._kept((self, name), head)[0]

    def _header(self, name: str, head: Array | None = None) -> Any:
        head = self._head(name) if head is None else head
        is_checkpoint = self._is_checkpoint(name)
        header = json.loads(bytes(head[:HEADER_BYTES])) if is_checkpoint else json.loads(bytes(head))["attributes"]
        if header["build"] != self.build:
            raise ValueError("written by another build")
        return header

    def has(self, name: str) -> bool:
        try:
            self._header(name)
        except UNREADABLE:
            return False
        return True

    def had(self, name: str) -> bool:
        return not self.is_new and self.has(name)

    def finished(self, folder: str) -> set[str]:
        if self.is_new:
            return set()
        (location := self.root / folder).refresh()
        if self._is_checkpoint(folder):
            return {name.removesuffix(CHECKPOINT) for name in location.entries() if name.endswith(CHECKPOINT)}
        names = list(location.entries() - {METADATA})
        return set(compress(names, self.each(self.has, [f"{folder}/{name}" for name in names])))

    def remove(self, *folders: str) -> None:
        list(self.root.each(discard, [self.root / folder for folder in folders]))

    def each[Item, Outcome](
        self, load: Callable[[Item], Outcome], items: Iterable[Item], item_bytes: int = 1
    ) -> Iterator[Outcome]:
        ahead = IN_FLIGHT if item_bytes == 1 else min(IN_FLIGHT, cache.room() // item_bytes // 2)
        return self.root.each(load, items, ahead)


def _chunk(name: str, member: str, shape: Sequence[int]) -> str:
    return f"{name}/{member}/c" + "/0" * len(shape)


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT


def _padded(array: Array) -> list[memoryview]:
    return [raw_arrays.as_bytes(array), memoryview(bytes(-array.nbytes % ALIGNMENT))]
