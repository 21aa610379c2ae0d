"""Longer neighbour lists and a search index for a tree's points, in scratch space."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from disco_dist.arrays import Floats, Indices, Mask
from disco_dist.building.blocks import Blocks
from disco_dist.building.search.interface import Groups, Search
from disco_dist.building.searching_again import MemoryOptions, PointsByPosition, WorkingPoints, search_again
from disco_dist.kernels.tree.edges import Edges, joined, take
from disco_dist.storage.scratch import Scratch
from disco_dist.tree import Tree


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


@contextmanager
def find_neighbourhoods(tree: Tree, n_neighbours: int, memory: MemoryOptions) -> Iterator[Neighbourhoods]:
    """Search by the tree's own method, on its cluster if it has one. Longer lists may need smaller blocks."""
    scratch, points = Scratch.inside(memory.get("scratch")), WorkingPoints(PointsByPosition.of(tree.blocks))
    try:
        search, places = search_again(points, tree.settings, n_neighbours, scratch, tree.runner().client, memory)
        yield Neighbourhoods(search, tree.rows_by_position[places])
    finally:
        scratch.remove()
