"""One block whose every point is measured against every query."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import borrowing
from disco_dist.kernels.listed_block import ListedBlock
from disco_dist.kernels.lists import Lists, Side, insert
from disco_dist.kernels.tiles.measures import Measure

# A line of a tile stays in the CPU's cache while it is summed.
SLAB_ROWS, TILE_VALUES, RUN = 16_384, 1 << 18, 64


@dataclass(frozen=True)
class TileBlock(ListedBlock):
    measure_to: Callable[[slice], Measure]  # a slab of the block's points

    def improve_neighbours(self, queries: Any, lists: Lists) -> None:
        def side(points: Any, component: int) -> Side:
            return Side(points, np.zeros(len(points)), np.full(len(points), component, np.int32))

        self._search(side(self.points, 0), side(queries, 1), lists)

    def _edges(self, targets: Side, queries: Side, slot: Indices, limits: Floats) -> Lists:
        lists = Lists.empty(len(slot), 1)
        lists.distances[:, 0] = limits[slot]
        self._search(targets, queries, lists)
        lists.distances[lists.neighbours < 0] = np.inf
        return lists

    def _search(self, targets: Side, queries: Side, lists: Lists) -> None:
        def search(slab: slice, measure: Measure, share: slice) -> None:
            height = max(1, TILE_VALUES // (slab.stop - slab.start))
            room = np.empty((height, slab.stop - slab.start))
            ends = targets.core[slab], targets.component[slab], self.first_id + slab.start
            for start in range(share.start, share.stop, height):
                threads.stop_if_asked()
                rows = slice(start, min(start + height, share.stop))
                measure(queries.points, rows, tile := room[: rows.stop - start])
                _take_in(tile, start, queries.core, queries.component, *ends, lists.distances, lists.neighbours)

        for slab in threads.slices(len(self.points), SLAB_ROWS):
            threads.each(partial(search, slab, self.measure_to(slab)), threads.shares(len(queries.core), 64))


@borrowing
def _take_in(
    tile: Floats,
    first_query: int,
    query_core: Floats,
    query_component: Indices,
    core: Floats,
    component: Indices,
    first_id: int,
    distances: Floats,
    neighbours: Indices,
) -> None:
    """List the targets of other components, by mutual reachability."""
    for line in range(len(tile)):
        query, measured = first_query + line, tile[line]
        limit, own = distances[query, -1], query_component[query]
        for start in range(0, len(measured), RUN):
            run, hopeful = range(np.uint64(start), np.uint64(min(start + RUN, len(measured)))), 0
            for target in run:  # without branches, since most runs hold nothing
                hopeful += (measured[target] < limit) & (component[target] != own)
            if hopeful:
                for target in run:
                    weight = max(measured[target], core[target], query_core[query])
                    if weight < limit and component[target] != own:
                        limit = insert(distances, neighbours, query, weight, first_id + np.int64(target))  # type: ignore[arg-type]
