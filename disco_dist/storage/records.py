"""Records: named sets of arrays, by which one stage passes its work to the next. A record is whole or absent."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, Protocol

import numpy as np

from disco_dist.arrays import Array, end_to_end

WORK = "work"  # checkpoints, which end with the build

Parts = Sequence[tuple[Array, ...]]  # each has arrays of the same types


class Records(Protocol):
    """What the stages may ask of their records. The arrays are shared, so none may change once it is written."""

    is_remote: bool = False

    def write(
        self,
        name: str,
        arrays: Mapping[str, Array],
        parts: Parts = (),
        *,
        reported: Collection[str] = (),
        paged: Collection[str] = (),
    ) -> None:
        """Write a record, with any `parts` that can be read alone.

        The rest matters on object storage: the coordinator will read the fields that are `reported`, and other tasks
        some pages of those that are `paged`.
        """

    def read(self, name: str, *fields: str) -> tuple[Array, ...]: ...

    def view(self, name: str, *fields: str) -> tuple[Array, ...]:
        """Like `read`, but cheap to repeat. Do not keep many."""
        return self.read(name, *fields)

    def read_part(self, name: str, part: int) -> tuple[Array, ...]: ...

    def read_pages(self, name: str, field: str, pages: Array) -> Array:
        """These ascending pages of an array, end to end."""
        raise TypeError("only object storage has pages")

    def has(self, name: str) -> bool: ...

    def finished(self, folder: str) -> set[str]:
        """The names, within the folder, of the whole records that an earlier run has left. Ours may be among them."""
        return set()

    def had(self, name: str) -> bool:
        """Like `finished`, for one record."""
        return False

    def remove(self, *folders: str) -> None: ...

    def each[Item, Outcome](
        self, load: Callable[[Item], Outcome], items: Iterable[Item], item_bytes: int = 1
    ) -> Iterator[Outcome]:
        """Like `map`, for a function that reads records. On object storage it runs ahead, as far as there is room."""
        return map(load, items)

    def together(self, *loads: Callable[[], Any]) -> list[Any]:
        return list(self.each(lambda load: load(), loads))

    def read_each(self, folder: str, names: Iterable[object], *fields: str) -> Iterator[tuple[Array, ...]]:
        return self.each(lambda name: self.read(f"{folder}/{name}", *fields), names)


@dataclass(frozen=True)
class MemoryRecords(Records):
    """Records in a dictionary, for a run on threads that fits in memory."""

    held: dict[str, Mapping[Any, Any]] = field(default_factory=dict)

    def write(self, name: str, arrays: Mapping[str, Array], parts: Parts = (), **_hints: Collection[str]) -> None:
        self.held[name] = {**arrays, **dict(enumerate(parts))}

    def read(self, name: str, *fields: str) -> tuple[Array, ...]:
        return tuple(self.held[name][field] for field in fields)

    def read_part(self, name: str, part: int) -> tuple[Array, ...]:
        return tuple(self.held[name][part])

    def has(self, name: str) -> bool:
        return name in self.held

    def remove(self, *folders: str) -> None:
        for name in list(self.held):
            if name.startswith(tuple(f"{folder}/" for folder in folders)):
                del self.held[name]


def as_parts(arrays: Sequence[Array], sizes: Array | Sequence[Array]) -> Parts:
    """Cut arrays into consecutive parts. `sizes` has each part's rows, for all arrays or for each."""
    per_array = np.broadcast_to(sizes, (len(arrays), np.shape(sizes)[-1])).tolist()
    bounds = (pairwise([0, *accumulate(own)]) for own in per_array)
    cut = ([array[start:stop] for start, stop in own] for array, own in zip(arrays, bounds, strict=True))
    return list(zip(*cut, strict=True))


@dataclass(frozen=True)
class Shuffle:
    """An all-to-all exchange between tasks: a record per sender, with a part for each receiver."""

    records: Records
    folder: str
    n_senders: int

    def send(self, sender: int, arrays: Sequence[Array], sizes: Array | Sequence[Array]) -> None:
        """Write arrays that are sorted by receiver. `sizes` has each one's rows, for all arrays or for each."""
        self.records.write(f"{self.folder}/{sender}", {}, as_parts(arrays, sizes))

    def parcels(self, receiver: int) -> Iterator[tuple[Array, ...]]:
        """What each sender has for this receiver. Do not write to the arrays."""
        return self.records.each(
            lambda sender: self.records.read_part(f"{self.folder}/{sender}", receiver), range(self.n_senders)
        )

    def receive(self, receiver: int) -> list[Array]:
        return end_to_end(self.parcels(receiver))
