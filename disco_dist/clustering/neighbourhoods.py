"""Longer neighbour lists and a search index for a tree's points, in scratch space. A finished tree keeps neither."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, TypedDict

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.building import pipeline
from disco_dist.building.blocks import Blocks
from disco_dist.building.search.interface import Groups, Search
from disco_dist.kernels.tree.edges import Edges, joined, take
from disco_dist.options import with_defaults
from disco_dist.storage.scratch import Scratch
from disco_dist.tree import Path, Tree


class MemoryOptions(TypedDict, total=False):
    """The options of `build_tree` that bound a search's memory and place its temporary data."""

    block_size: int | None
    memory_limit: str | int | None
    scratch: Path | None


@dataclass(frozen=True)
class Neighbourhoods:
    """Points are numbered by their position in `blocks`, and distances are reduced ones of the tree's geometry."""

    search: Search
    rows: Indices  # the input row at each position

    @property
    def blocks(self) -> Blocks:
        return self.search.blocks

    def k_distances(self, k: int) -> Floats:
        """To the k-th neighbour, not counting the point itself."""
        distances = np.empty(self.blocks.n_points)
        for block in self.blocks.numbers:
            distances[self.blocks.span(block)] = self.blocks.distances(block)[:, k]
        return distances

    def outsiders(self, asking: Mask, allowed: Mask, group: Indices, reach: float) -> Edges:
        """Edges within reach, from asking points to allowed points of another group. Groups are below n_points.

        They include the shortest such edge of every group that has one.
        """
        parts, limit = [], np.nextafter(reach, np.inf)
        for block in self.blocks.numbers:
            if (here := asking[self.blocks.span(block)]).any():
                found = self.search.outsiders(block, here, Groups(group, allowed), limit)
                parts.append(take(found, found.target >= 0))
        return joined(parts)


@dataclass(frozen=True)
class _TreePoints:
    """A PointSource of a tree's working coordinates, by position."""

    blocks: Blocks
    dtype: np.dtype[Any]
    chunk_rows: int = 1
    chunk_bytes: int = 0
    columns: None = None
    index: None = None
    row_order: None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks.n_points, self.blocks.dimensions

    def read(self, start: int, stop: int) -> Array:
        points, starts = np.empty((stop - start, self.blocks.dimensions), self.dtype), self.blocks.starts
        for block in self.blocks.numbers:
            first, last = max(start, starts[block]), min(stop, starts[block + 1])
            if first < last:
                held = self.blocks.points(block)
                points[first - start : last - start] = held[first - starts[block] : last - starts[block]]
        return points


@contextmanager
def find_neighbourhoods(tree: Tree, n_neighbours: int, memory: MemoryOptions) -> Iterator[Neighbourhoods]:
    """Search by the tree's own method, on its cluster if it has one. Longer lists may need smaller blocks."""
    metric = "manhattan" if tree.blocks.geometry.manhattan else "euclidean"  # of the working coordinates
    settings = asdict(tree.settings) | {
        "min_points": n_neighbours + 1,
        "metric": metric,
        "standardize": False,
        "pca": None,
    }
    options = with_defaults(settings, client=tree.runner().client or False, **memory)
    scratch = Scratch.inside(options["scratch"])
    try:
        built, _ = pipeline.run(
            _TreePoints(tree.blocks, tree.blocks.points(0).dtype), options, scratch, last="neighbours"
        )
        rows = [tree.rows_by_position[built.blocks.rows(block)] for block in built.blocks.numbers]
        yield Neighbourhoods(built.search, np.concatenate(rows))
    finally:
        scratch.remove()
