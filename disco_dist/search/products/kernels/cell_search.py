"""Searching the cell index: which shells a query must meet."""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import kernel
from disco_dist.kernels.norms import ABSOLUTE, Norm
from disco_dist.search.products.kernels import products
from disco_dist.search.products.kernels.cell_index import BATCH, CELL, START, STOP, Cells, nearest_centres
from disco_dist.search.products.kernels.distances import as_plain, centre_distances, reduced_distance

MIXED = -2  # which is no group, nor the lack of one


def search(cells: Cells, targets: products.Targets, queries: products.Queries, limits: Floats, norm: Norm) -> None:
    """Merge into the queries' lists every allowed target that is below its list's last entry and its limit."""
    count, width = queries.distances.shape
    if not count:
        return
    # Every copy in a heap of duplicates ties with the limit, and would be measured for each query near it.
    targets = targets._replace(core=hide_copies(targets.points, targets.core, targets.group, cells.radius, width))
    least_core, sole = summaries(cells.shells, targets.core, targets.group)
    batch_size = min(max(64, -(-count // threads.allowed())), BATCH)
    # A batch encodes each shell that it meets, and queries of the same cells meet the same shells.
    order = np.argsort(home := nearest_centres(queries.points, cells.centres).astype(np.int32), kind="stable")

    def search_share(share: slice) -> None:
        own_limits = limits.copy()  # so that the result does not depend on the other threads' timing
        buffer = np.empty(len(cells.centres) * batch_size)
        for start in range(share.start, share.stop, batch_size):
            rows = order[start : min(start + batch_size, share.stop)]
            batch = products.Queries._make(field[rows] for field in queries)
            to_centres = centre_distances(cells.centres, batch.points, norm, buffer)
            homes, balls = home[rows], np.full(len(rows), np.inf)
            for at_home in (True, False):  # the nearest cell goes first, since it shrinks the ball most
                for shells in threads.slices(len(cells.shells), 128):
                    threads.stop_if_asked()
                    some = cells._replace(shells=cells.shells[shells]), least_core[shells], sole[shells]
                    _search(*some, targets, batch, own_limits, *to_centres, homes, at_home, balls, norm)
            queries.distances[rows], queries.neighbours[rows] = batch.distances, batch.neighbours

    threads.each(search_share, threads.shares(count, batch_size))


@kernel
def hide_copies(points: Array, core: Floats, group: Indices, key: Floats, kept: int) -> Floats:
    """The core distances, but infinite past the first `kept` of each run of alike rows, which hides those."""
    hidden, copies = core.copy(), 0
    for row in range(1, len(core)):
        is_alike = key[row] == key[row - 1] and core[row] == core[row - 1] and group[row] == group[row - 1]
        copies = copies + 1 if is_alike and reduced_distance(points, row, points, row - 1, ABSOLUTE) == 0 else 0
        if copies >= kept:
            hidden[row] = np.inf
    return hidden


def reaches(cells: Cells, queries: Array, limits: Floats, norm: Norm) -> bool:
    """Whether any point of these cells may lie within a query's reduced limit."""
    to_centres, centre_margin, query_margin = centre_distances(cells.centres, queries, norm)
    outer = np.zeros(len(cells.centres))
    np.maximum.at(outer, cells.shells[:, CELL], cells.radius[cells.shells[:, STOP] - 1])
    gaps = (to_centres - (outer + centre_margin)[:, None]).min(axis=0) - query_margin
    return bool((gaps <= norm.plain(limits) * (1 + 1e-9)).any())


@kernel
def _search(
    cells: Cells,
    least_core: Floats,
    sole: Indices,
    targets: products.Targets,
    queries: products.Queries,
    limits: Floats,
    to_centres: Floats,
    centre_margin: Floats,
    query_margin: Floats,
    home: Indices,
    at_home: bool,
    balls: Floats,
    norm: Norm,
) -> None:
    """Search some shells. `balls` has a plain distance for each query that is never below its limit."""
    query_core, query_group, slot = queries.core, queries.group, queries.slot
    wanted, chosen = np.zeros(-(-len(home) // 8) * 8, np.bool_), np.empty(len(home), np.int32)
    wanted_by_eights, shortfall = wanted.view(np.uint64), np.empty(len(home))
    scratch = products.new_scratch(queries.points.shape[1])
    one_way = products.no_reverse_lists()
    for shell in range(len(cells.shells)):
        start, stop, cell = cells.shells[shell, START], cells.shells[shell, STOP], cells.shells[shell, CELL]
        margin, to_centre = centre_margin[cell], to_centres[cell]
        inner, outer, count = cells.radius[start] - margin, cells.radius[stop - 1] + margin, 0
        for query in range(len(home)):
            wanted[query] = (home[query] == cell) == at_home
            count += wanted[query]
        for query in range(len(home) if count else 0):
            gap = max(inner - to_centre[query], to_centre[query] - outer) - query_margin[query]
            wanted[query] &= gap < balls[query]
        if not wanted_by_eights.any():
            continue
        count = 0
        for eight in np.flatnonzero(wanted_by_eights):
            for query in range(8 * eight, 8 * eight + 8):
                if not wanted[query]:
                    continue
                limit, group = limits[slot[query]], query_group[query]
                balls[query] = as_plain(limit, norm)
                gap = max(inner - to_centre[query], to_centre[query] - outer) - query_margin[query]
                if group != sole[shell] and gap < balls[query] and max(query_core[query], least_core[shell]) < limit:
                    chosen[count], shortfall[count], count = query, to_centre[query] - balls[query], count + 1
        if count:
            loaded = products.load_targets(cells, cell, np.arange(start, stop, dtype=np.int32), targets, scratch, norm)
            # Queries that reach equally deep into the shell go together, so that they skip the same panels.
            by_depth = np.argsort(shortfall[:count], kind="mergesort")  # far quicker to compile than the default
            products.multiply(loaded, targets, queries, chosen[by_depth], limits, one_way, norm)


def summaries(shells: Indices, core: Floats, group: Indices) -> tuple[Floats, Indices]:
    """Per shell, its least core distance, and the group that holds all its points or MIXED."""
    least, most = (extreme.reduceat(group, shells[:, START]) for extreme in (np.minimum, np.maximum))
    return np.minimum.reduceat(core, shells[:, START]), np.where(least == most, least, np.int32(MIXED))
