"""Longer neighbour lists and a search index for a tree's points, in scratch space."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

import numpy as np

from disco_dist.arrays import Floats, Indices, Mask
from disco_dist.blocks import Blocks
from disco_dist.kernels.edges import Edges, joined, take
from disco_dist.neighbours import search_among
from disco_dist.options import MemoryOptions
from disco_dist.search.interface import Groups, Search
from disco_dist.tree import Tree


@dataclass(frozen=True)
class Neighbourhoods:
    """Points are numbered by their position in `blocks`, and distances are reduced ones of the tree's metric."""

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
                found = self.search.exact.outsiders(block, here, Groups(group, allowed), limit)
                parts.append(take(found, found.target >= 0))
        return joined(parts)


@contextmanager
def find_neighbourhoods(tree: Tree, n_neighbours: int, memory: MemoryOptions) -> Iterator[Neighbourhoods]:
    """Search by the tree's own method, on its cluster if it has one. Longer lists may need smaller blocks."""
    options = asdict(tree.settings) | dict(memory, client=tree.runner().client)
    with search_among(tree.blocks, tree.metric, n_neighbours, options) as search:
        yield Neighbourhoods(search, tree.rows_by_position[search.blocks.all_rows()])
