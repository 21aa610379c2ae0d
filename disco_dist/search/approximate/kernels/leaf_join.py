"""All pairs within leaves, which are small overlapping sets of points."""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import kernel
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.norms import Norm
from disco_dist.search.approximate.kernels import descent
from disco_dist.search.products.kernels.cell_index import SHELL_SIZE, Cells, plain_distance
from disco_dist.search.products.kernels.products import (
    TILE,
    LoadedTargets,
    Queries,
    ReverseLists,
    Targets,
    as_queries,
    as_targets,
    load_targets,
    multiply,
    new_scratch,
)

LARGEST_JOINED = 150_000  # in a larger leaf, PyNNDescent is faster than all pairs
CENTRE_ROWS = 64
# Rounding errors point in no particular direction, so a product is off by about 1 / √d of the most that it could be.
LIKELY_ERRORS = 3


def join(points: Array, first_id: int, leaves: list[Indices], lists: Lists, norm: Norm) -> None:
    """Merge each leaf's points into each other's lists. With several threads allowed, no two leaves may overlap."""
    targets, queries = as_targets(points, first_id), as_queries(points, lists)
    limits, radius = lists.distances[:, -1].copy(), np.empty(len(points))

    def join_one(members: Indices) -> None:
        centre = points[members[:: -(-len(members) // CENTRE_ROWS)]].mean(axis=0, keepdims=True, dtype=np.float64)
        if len(members) > LARGEST_JOINED:
            return descent.refine(points, members, centre, first_id, lists, norm)
        for start in range(0, len(members), SHELL_SIZE):
            threads.stop_if_asked()
            _join(Cells(centre, np.empty((0, 3), np.int32), radius), members[start:], targets, queries, limits, norm)

    threads.each(join_one, [members for members in leaves if len(members)])


@kernel
def _join(leaf: Cells, members: Indices, targets: Targets, queries: Queries, limits: Floats, norm: Norm) -> None:
    """Join the first SHELL_SIZE members with all."""
    first, dimensions = members[:SHELL_SIZE], targets.points.shape[1]
    for point in first:
        leaf.radius[point] = plain_distance(targets.points, point, leaf.centres, 0, norm)
    _, centres, cell, unit, error, _, scratch = load_targets(leaf, 0, first, targets, new_scratch(dimensions), norm)
    reverse_lists, start = ReverseLists(queries.distances, queries.neighbours, limits, targets.first_id), 0
    while start < len(members):
        stop = start + TILE if start < SHELL_SIZE else len(members)  # the first ones meet only those before them
        share = min(1.0, LIKELY_ERRORS / np.sqrt(dimensions))
        loaded = LoadedTargets(first[:stop], centres, cell, unit, error, share, scratch)
        multiply(loaded, targets, queries, members[start:stop], limits, reverse_lists, norm)
        start = stop
