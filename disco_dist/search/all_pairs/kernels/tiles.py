"""Measuring every query against a slab of targets, a tile at a time."""

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import borrowing
from disco_dist.kernels.lists import Lists, Side, insert
from disco_dist.search.all_pairs.kernels.measures import Measure

# A line of a tile stays in the CPU's cache while it is summed.
SLAB_ROWS, TILE_VALUES, RUN = 16_384, 1 << 18, 64


def search(measure: Measure, core: Floats, component: Indices, first_id: int, queries: Side, lists: Lists) -> None:
    """Merge a slab of targets, with these core distances and components, into the queries' lists."""
    height = max(1, TILE_VALUES // len(core))

    def search_share(share: slice) -> None:
        buffer = np.empty((height, len(core)))
        for start in range(share.start, share.stop, height):
            threads.stop_if_asked()
            rows = slice(start, min(start + height, share.stop))
            measure(queries.points, rows, tile := buffer[: rows.stop - start])
            asking = queries.core[rows], queries.component[rows], lists.distances[rows], lists.neighbours[rows]
            _take_in(tile, core, component, first_id, *asking)

    threads.each(search_share, threads.shares(len(queries.core), 64))


@borrowing
def _take_in(
    tile: Floats,
    core: Floats,
    component: Indices,
    first_id: int,
    query_core: Floats,
    query_component: Indices,
    distances: Floats,
    neighbours: Indices,
) -> None:
    """List the targets of other components, by mutual reachability."""
    for query in range(len(tile)):
        measured, limit, own = tile[query], distances[query, -1], query_component[query]
        for start in range(0, len(measured), RUN):
            run, hopeful = range(np.uint64(start), np.uint64(min(start + RUN, len(measured)))), 0
            for target in run:  # without branches, since most runs hold nothing
                hopeful += (measured[target] < limit) & (component[target] != own)
            if hopeful:
                for target in run:
                    weight = max(measured[target], core[target], query_core[query])
                    if weight < limit and component[target] != own:
                        limit = insert(distances, neighbours, query, weight, first_id + np.int64(target))  # type: ignore[arg-type]
