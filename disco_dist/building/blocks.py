"""A tree's points and neighbour lists, a block at a time. Small, since it travels with each task.

Points are numbered by position: block after block, each in the order of its index.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.execution.runner import Runner
from disco_dist.geometry import Geometry
from disco_dist.kernels.grouping import group_by
from disco_dist.kernels.lists import Lists
from disco_dist.settings import Settings
from disco_dist.sparse_rows import FIELDS, SparseRows
from disco_dist.storage.records import MemoryRecords, Records
from disco_dist.storage.tree_store import BLOCKS, NEIGHBOURS


@dataclass(frozen=True)
class Blocks:
    records: Records
    settings: Settings  # with the method that really runs
    geometry: Geometry
    dimensions: int
    starts: tuple[int, ...] = (0,)  # each block's first position, then the number of points
    audit_pass: int = 0  # of an approximate neighbour search; each has lists of its own
    is_sparse: bool = False
    in_pieces: bool = False  # the dendrogram
    shares_lists: bool = False  # with a tree of larger min_points

    @property
    def numbers(self) -> range:
        return range(len(self.starts) - 1)

    @property
    def n_points(self) -> int:
        return self.starts[-1]

    @property
    def approximate(self) -> bool:
        return self.settings.method == "approximate"

    @property
    def in_memory(self) -> bool:
        """Then no other process can read them."""
        return isinstance(self.records, MemoryRecords)

    @property
    def lists_folder(self) -> str:
        return f"{NEIGHBOURS}-{self.audit_pass}"

    def span(self, block: int) -> slice:
        return slice(self.starts[block], self.starts[block + 1])

    def block_of(self, positions: Array) -> Array:
        return np.searchsorted(self.starts, positions, side="right") - 1

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.random_state, *purpose])

    @property
    def row_values(self) -> int:
        """About how many numbers a point takes."""
        if not self.is_sparse:
            return self.dimensions
        return 2 * int(self.records.view(f"{BLOCKS}/0", "lengths")[0].mean()) + 2

    @property
    def point_fields(self) -> tuple[str, ...]:
        return FIELDS if self.is_sparse else FIELDS[:1]

    def points_from(self, values: Array, *more: Array) -> Any:
        """An array, or SparseRows."""
        return SparseRows.from_fields(values, more[0], more[1], self.dimensions) if more else values

    def points(self, block: int) -> Array:
        points: Array = self.points_from(*self.records.view(f"{BLOCKS}/{block}", *self.point_fields))
        return points

    def rows(self, block: int) -> Indices:
        return self.records.read(f"{BLOCKS}/{block}", "rows")[0]

    def core(self, block: int) -> Floats:
        if self.shares_lists:
            return self.distances(block)[:, self.settings.min_points - 1].copy()
        return self.records.view(f"{self.lists_folder}/{block}", "core")[0]

    def distances(self, block: int) -> Floats:
        return self.records.view(f"{self.lists_folder}/{block}", "distances")[0]

    def lists(self, block: int) -> Lists:
        return Lists(*self.records.view(f"{self.lists_folder}/{block}", "distances", "neighbours"))

    def gather(
        self, runner: Runner, title: str, positions: Array, *fields: "Field", is_light: bool = False
    ) -> list[Array]:
        """The entries at these positions of fields such as `Blocks.points`."""
        order, sizes = group_by(self.block_of(positions).astype(np.int32), len(self.numbers))
        split = np.split(positions[order], np.cumsum(sizes)[:-1])
        asked = [(own, split[own] - self.starts[own]) for own in np.flatnonzero(sizes).tolist()]
        parts = runner.map(title, _gather, (self, fields), asked, light_bytes=self.n_points if is_light else None)
        in_given_order = np.argsort(order)
        return [np.concatenate(field)[in_given_order] for field in zip(*parts, strict=True)]


Field = Callable[[Blocks, int], Array]


def _gather(shared: tuple[Blocks, tuple[Field, ...]], asked: tuple[int, Array]) -> list[Array]:
    (blocks, fields), (block, places) = shared, asked
    return [field(blocks, block)[places] for field in fields]
