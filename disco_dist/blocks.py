"""A tree's points and neighbour lists, a block at a time.

Points are numbered by position: block after block, each in the order of its index.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.execution.runner import Runner
from disco_dist.kernels.codes import group_by
from disco_dist.kernels.lists import Lists
from disco_dist.metrics import Metric
from disco_dist.options import Settings
from disco_dist.storage.records import MemoryRecords, Records
from disco_dist.storage.tree_store import BLOCKS, NEIGHBOURS

OTHER_BYTES = 100  # per point, that a task takes of a block beside its coordinates


@dataclass(frozen=True)
class Blocks:
    """A handle on the blocks' records, which is small enough to send with each task.

    It can also be sliced like an array of all the points, in working coordinates.
    """

    records: Records
    settings: Settings  # with the method that really runs
    metric: Metric
    dimensions: int
    starts: tuple[int, ...] = (0,)  # each block's first position, then the number of points
    audit_pass: int = 0  # of an approximate neighbour search; each has lists of its own
    in_pieces: bool = False  # the dendrogram
    folder: str = BLOCKS

    @property
    def numbers(self) -> range:
        return range(len(self.starts) - 1)

    @property
    def n_points(self) -> int:
        return self.starts[-1]

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_points, self.dimensions

    @property
    def in_memory(self) -> bool:
        """Whether only this process can read the records."""
        return isinstance(self.records, MemoryRecords)

    @property
    def lists_folder(self) -> str:
        return f"{NEIGHBOURS}-{self.audit_pass}"

    @property
    def row_values(self) -> int:
        """About how many numbers a point takes."""
        return self.metric.row_values(self.dimensions, lambda field: self.records.view(f"{self.folder}/0", field)[0])

    def span(self, block: int) -> slice:
        return slice(self.starts[block], self.starts[block + 1])

    def block_of(self, positions: Array) -> Array:
        return np.searchsorted(self.starts, positions, side="right") - 1

    def by_block(self, positions: Array) -> Iterator[tuple[int, tuple[Array, ...], Array]]:
        """Each block that has some of these positions, their indices in the array, and their places in the block."""
        for block in np.flatnonzero(np.bincount((owner := self.block_of(positions)).ravel())).tolist():
            yield block, (there := np.nonzero(owner == block)), positions[there] - self.starts[block]

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.random_state, *purpose])

    def each[Outcome](self, load: Callable[[int], Outcome], numbers: Iterable[int] | None = None) -> Iterator[Outcome]:
        """`load` of each block in turn. On object storage it runs ahead, as far as whole blocks fit the cache."""
        row_bytes = 8 * self.row_values + OTHER_BYTES if self.records.is_remote else 0
        block_bytes = row_bytes and self.n_points // len(self.numbers) * row_bytes
        return self.records.each(load, self.numbers if numbers is None else numbers, block_bytes or 1)

    def points(self, block: int) -> Array:
        """The block's points in working coordinates: an array, or SparseRows."""
        arrays = self.records.view(f"{self.folder}/{block}", *self.metric.fields)
        points: Array = self.metric.points_from(arrays, self.dimensions)
        return points

    def __getitem__(self, positions: slice) -> Any:
        start, stop, _ = positions.indices(self.n_points)
        first, last = self.block_of(np.array([start, stop - 1])).tolist()
        starts = enumerate(self.starts[first : last + 1], first)
        return np.concatenate([self.points(block)[max(0, start - own) : stop - own] for block, own in starts])

    def rows(self, block: int) -> Indices:
        """The input rows that the block's points came from."""
        return self.records.read(f"{self.folder}/{block}", "rows")[0]

    def all_rows(self) -> Indices:
        return np.concatenate(list(self.records.each(self.rows, self.numbers)))

    def find(self, rows: Array) -> tuple[Array, Indices]:
        """The ascending positions of these input rows, and the input row at every position."""
        row_at = self.all_rows()
        return np.flatnonzero(np.isin(row_at, rows, kind="table")), row_at

    def core(self, block: int) -> Floats:
        return self.records.view(f"{self.lists_folder}/{block}", "core")[0]

    def distances(self, block: int) -> Floats:
        (distances,) = self.records.view(f"{self.lists_folder}/{block}", "distances")
        if not len(distances):  # not kept; summed axis by axis, as a k-d tree does, they are the same to the last bit
            distances = np.empty((neighbours := self.neighbours(block)).shape)
            own, terms = self.points(block), self.metric.norm.terms
            for other, (asking, rank), places in self.by_block(neighbours):
                axes = zip(own.T, self.points(other).T, strict=True)
                distances[asking, rank] = sum(terms(theirs[places] - ours[asking]) for ours, theirs in axes)
        return distances

    def neighbours(self, block: int) -> Indices:
        return self.records.view(f"{self.lists_folder}/{block}", "neighbours")[0]

    def lists(self, block: int) -> Lists:
        return Lists(*self.records.together(partial(self.distances, block), partial(self.neighbours, block)))

    def gather(
        self, runner: Runner, title: str, positions: Array, *fields: Field, is_light: bool = False
    ) -> list[Array]:
        """The entries at these positions of fields such as `Blocks.points`."""
        return self.select(runner, title, positions, partial(_entries, fields), is_light)

    def select(
        self, runner: Runner, title: str, positions: Array, selector: Selector, is_light: bool = False
    ) -> list[Array]:
        """Arrays with an entry per position, from tasks that call `selector` for the places within a block."""
        order, sizes = group_by(self.block_of(positions).astype(np.int32), len(self.numbers))
        split = np.split(positions[order], np.cumsum(sizes)[:-1])
        asked = [(own, split[own] - self.starts[own]) for own in np.flatnonzero(sizes).tolist()]
        parts = runner.map(title, _select, (self, selector), asked, light_bytes=self.n_points if is_light else None)
        in_given_order = np.argsort(order)
        return [np.concatenate(field)[in_given_order] for field in zip(*parts, strict=True)]


Field = Callable[[Blocks, int], Array]
Selector = Callable[[Blocks, int, Array], list[Array]]


def _entries(fields: tuple[Field, ...], blocks: Blocks, block: int, places: Array) -> list[Array]:
    return list(blocks.records.each(lambda field: field(blocks, block)[places], fields))


def _select(shared: tuple[Blocks, Selector], asked: tuple[int, Array]) -> list[Array]:
    return shared[1](shared[0], *asked)
