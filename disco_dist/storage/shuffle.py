"""Passing arrays from every task of one stage to every task of the next, in one file per sender."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from disco_dist.arrays import Array
from disco_dist.storage.records import Records


@dataclass(frozen=True)
class Shuffle:
    records: Records
    folder: str
    fields: tuple[str, ...]
    n_senders: int

    def send(self, sender: int, arrays: Sequence[Array], sizes: Array | Sequence[Array]) -> None:
        """The arrays are sorted by receiver. `sizes` has each receiver's rows: of them all, or for each array."""
        per_field = np.broadcast_to(sizes, (len(arrays), np.shape(sizes)[-1]))
        self.records.write_parts(f"{self.folder}/{sender}", dict(zip(self.fields, arrays, strict=True)), per_field)

    def parcels(self, receiver: int) -> Iterator[tuple[Array, ...]]:
        """What each sender has for this receiver. Do not write to the arrays."""
        for sender in range(self.n_senders):
            yield self.records.read_part(f"{self.folder}/{sender}", receiver, *self.fields)

    def receive(self, receiver: int) -> list[Array]:
        return [np.concatenate(field) for field in zip(*self.parcels(receiver), strict=True)]
