"""What the searches in many dimensions ask of a block."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.lists import Lists, Side
from disco_dist.kernels.tree.edges import Edges, lightest_per_group


@dataclass(frozen=True)
class ListedBlock(ABC):
    points: Array
    first_id: int

    def lightest_edges(self, targets: Side, queries: Side, limits: Floats) -> Lists:
        """Per query, its lightest edge under its own limit to another component. A repeated query may get none."""
        return self._edges(targets, queries, np.arange(len(limits), dtype=np.int32), limits)

    def lightest_per_component(self, targets: Side, queries: Side, limits: Floats) -> Edges:
        """Per component, its lightest edge under its limit. Sources are places among the queries."""
        lists = self._edges(targets, queries, queries.component, limits)
        found = Edges(np.arange(len(queries.core), dtype=np.int32), lists.neighbours[:, 0], lists.distances[:, 0])
        return lightest_per_group(found, queries.component, len(limits))

    @abstractmethod
    def _edges(self, targets: Side, queries: Side, slot: Indices, limits: Floats) -> Lists:
        """`slot` is each query's place in `limits`."""
