"""One block's k-d tree, with its searches spread over threads."""

from dataclasses import dataclass

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.kd import kd_search, kdtree, long_lists
from disco_dist.kernels.lists import Lists, Side
from disco_dist.kernels.tree.edges import Edges


@dataclass(frozen=True)
class TreeBlock:
    tree: kdtree.KDTree
    first_id: int
    manhattan: bool

    def leaf_ranges(self) -> Indices:
        return np.ascontiguousarray(np.take(self.tree.nodes, self.tree.leaves, axis=0)[:, :2])

    def gaps_to(self, box: Floats, limit: float) -> Floats:
        return kdtree.leaf_gaps(self.tree, box, self.manhattan, limit)

    def improve_neighbours(self, queries: Floats, packets: Indices, lists: Lists) -> None:
        search = long_lists if lists.distances.shape[1] >= long_lists.SHORTEST else kd_search
        threads.each(
            lambda share: search.improve_neighbours(
                self.tree, self.first_id, self.manhattan,
                queries, packets[share], lists.distances, lists.neighbours,
            ),
            threads.shares(len(packets), max(8, 1280 // lists.distances.shape[1])),
        )  # fmt: skip

    def find_outsiders(
        self,
        targets: Side,
        node_core: Floats,
        node_component: Indices,
        queries: Side,
        packets: Indices,
        bound: Floats,
        limits: Floats,
        found: Edges,
    ) -> None:
        """See `kd_search.find_outsiders`. Updates `limits` and `found`, which has an edge per query."""
        kd_search.find_outsiders(
            self.tree, targets, node_core, node_component, self.first_id, self.manhattan,
            queries, packets, bound, limits, found.weight, found.target,
        )  # fmt: skip
