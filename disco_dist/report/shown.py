"""What the sentences and the plots need of a result, which in turn calls on them to show itself."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from disco_dist.arrays import Array, Floats


@dataclass(frozen=True)
class Projection:
    """Where each point lies on the maps. `projection[rows]` gives float64 pairs in the units of `axes`."""

    stored: Any
    kind: str
    axes: list[str]
    origin: list[float]
    scale: list[float]

    def __getitem__(self, rows: slice | Array) -> Floats:
        return np.asarray(self.stored[rows], np.float64) * self.scale + self.origin


class Shown(Protocol):
    summary: dict[str, Any]
    settings: dict[str, Any]

    @property
    def cluster_arrays(self) -> Mapping[str, Array]: ...
    @property
    def joined_records(self) -> list[dict[str, Any]]: ...
    @property
    def projection(self) -> Projection: ...
    def part(self, name: str) -> Any: ...
    def chunks(self) -> Iterator[slice]: ...
    def worst_rows(self, count: int) -> Array: ...
    def weakest(self, count: int) -> Array: ...
