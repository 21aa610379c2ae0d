"""All pairs within leaves, which are small overlapping sets of points."""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels import threads
from disco_dist.kernels.jit import kernel
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.norms import Norm
from disco_dist.search.approximate.kernels import descent
from disco_dist.search.products.kernels.cell_index import CELL, Cells, plain_distance, shells_of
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
    seed_limits,
)

LARGEST_JOINED = 150_000  # in a larger leaf, PyNNDescent is faster than all pairs
CENTRE_ROWS = 64
# Rounding errors point in no particular direction, so a product is off by about 1 / √d of the most that it could be.
LIKELY_ERRORS = 3


def join(points: Array, leaves: list[Indices], lists: Lists, norm: Norm) -> None:
    """Merge each leaf's points into each other's lists."""
    targets, queries = as_targets(points, 0), as_queries(points, lists)
    limits, radius = lists.distances[:, -1].copy(), np.empty(len(points))
    for members in filter(len, leaves):
        centre = _centre(points[members[:: -(-len(members) // CENTRE_ROWS)]])
        if len(members) > LARGEST_JOINED:
            descent.refine(points, members, centre, lists, norm)
            continue
        # In shells, so that the coarse codes of far points do not widen the margins of near ones.
        own = _radii(points, members, centre, norm)
        members = members[order := np.argsort(own)]
        radius[members] = own = own[order]
        leaf = Cells(centre, shells_of(np.array([len(own)]), own), radius)
        for start, stop, _ in leaf.shells.tolist():
            threads.stop_if_asked()
            _join(leaf, members[start:], stop - start, targets, queries, limits, norm)


def _centre(sample: Array) -> Floats:
    """The mean of the half that is nearer to the mean, and so of no outlier."""
    steps = sample - sample.mean(axis=0, dtype=np.float64)
    nearer = np.argsort(np.einsum("ij,ij->i", steps, steps))[: len(sample) // 2 + 1]
    return np.asarray(sample[nearer].mean(axis=0, keepdims=True, dtype=np.float64))


@kernel
def _radii(points: Array, members: Indices, centre: Floats, norm: Norm) -> Floats:
    radius = np.empty(len(members))
    for place, point in enumerate(members):
        radius[place] = plain_distance(points, point, centre, 0, norm)
    return radius


@kernel
def _join(
    leaf: Cells, members: Indices, count: int, targets: Targets, queries: Queries, limits: Floats, norm: Norm
) -> None:
    """Join the first `count` members with all."""
    shell, dimensions = members[:count], targets.points.shape[1]
    loaded = load_targets(leaf, leaf.shells[0, CELL], shell, targets, new_scratch(dimensions), norm)
    seed_limits(loaded, queries, members, limits, norm)
    _, centres, cell, unit, error, _, scratch = loaded
    reverse_lists, start = ReverseLists(queries.distances, queries.neighbours, limits, targets.first_id), 0
    share = min(1.0, LIKELY_ERRORS / np.sqrt(dimensions))
    while start < len(members):
        stop = start + TILE if start < count else len(members)  # the shell's own meet only those before them
        loaded = LoadedTargets(shell[:stop], centres, cell, unit, error, share, scratch)
        multiply(loaded, targets, queries, members[start:stop], limits, reverse_lists, norm)
        start = stop
