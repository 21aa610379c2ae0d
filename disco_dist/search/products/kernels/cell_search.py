"""Searching the cell index: which shells a query must meet."""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import inlined, kernel
from disco_dist.kernels.norms import ABSOLUTE, Norm
from disco_dist.search.products.kernels import products
from disco_dist.search.products.kernels.cell_index import BATCH, CELL, START, STOP, Cells
from disco_dist.search.products.kernels.distances import as_plain, centre_distances, reduced_distance


def search(cells: Cells, targets: products.Targets, queries: products.Queries, limits: Floats, norm: Norm) -> None:
    """Merge into the queries' lists every allowed target that is below its list's last entry and its limit."""
    count, width = queries.distances.shape
    # Every copy in a heap of duplicates ties with the limit, and would be measured for each query near it.
    targets = targets._replace(core=hide_copies(targets.points, targets.core, targets.group, cells.radius, width))
    batch_size = min(max(64, -(-count // threads.allowed())), BATCH)
    # A batch encodes each shell that it meets, unless there are so many batches that they had better share the codes.
    is_shared = norm.is_squared and count > max(2 * BATCH, len(targets.points) // 64)
    codes = products.encode_shells(cells, cells.shells if is_shared else cells.shells[:0], targets)

    def search_share(share: slice) -> None:
        own_limits = limits.copy()  # so that the result does not depend on the other threads' timing
        buffer = np.empty(len(cells.centres) * batch_size)
        for start in range(share.start, share.stop, batch_size):
            rows = slice(start, min(start + batch_size, share.stop))
            batch = products.Queries._make(field[rows] for field in queries)
            to_centres = centre_distances(cells.centres, batch.points, norm, buffer)
            home, balls = _nearest_cells(to_centres[0]), np.full(len(batch.core), np.inf)
            for at_home in (True, False):  # the nearest cell goes first, since it shrinks the ball most
                for shells in threads.slices(len(cells.shells), 128):
                    threads.stop_if_asked()
                    some = cells._replace(shells=cells.shells[shells])
                    _search(some, targets, codes, batch, own_limits, *to_centres, home, at_home, balls, norm)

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
def _nearest_cells(to_centres: Floats) -> Indices:
    home, distance = np.zeros(to_centres.shape[1], np.int32), np.full(to_centres.shape[1], np.inf)
    for cell in range(len(to_centres)):
        for query in range(len(home)):
            nearer = to_centres[cell, query] < distance[query]
            home[query] = cell if nearer else home[query]
            distance[query] = to_centres[cell, query] if nearer else distance[query]
    return home


@kernel
def _search(
    cells: Cells,
    targets: products.Targets,
    codes: products.ShellCodes,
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
    wanted_by_eights = wanted.view(np.uint64)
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
        least_core, least_group, most_group = summarise(targets.core[start:stop], targets.group[start:stop])
        count = 0
        for eight in np.flatnonzero(wanted_by_eights):
            for query in range(8 * eight, 8 * eight + 8):
                if not wanted[query]:
                    continue
                limit, group = limits[slot[query]], query_group[query]
                balls[query] = as_plain(limit, norm)
                gap = max(inner - to_centre[query], to_centre[query] - outer) - query_margin[query]
                allowed = not least_group == group == most_group
                if allowed and gap < balls[query] and max(query_core[query], least_core) < limit:
                    chosen[count], count = query, count + 1
        if count:
            loaded = products.load_shell(cells, shell, targets, codes, scratch, norm)
            products.multiply(loaded, targets, queries, chosen[:count], limits, one_way, norm)


@inlined
def summarise(core: Floats, group: Indices) -> tuple[float, int, int]:
    least_core, least_group, most_group = np.inf, group[0], group[0]
    for point in range(len(core)):
        least_core = min(least_core, core[point])
        least_group, most_group = min(least_group, group[point]), max(most_group, group[point])
    return least_core, least_group, most_group
