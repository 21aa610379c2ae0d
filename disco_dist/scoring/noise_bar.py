"""Make the largest clustered core distance of an approximate tree exact, since every noise score depends on it."""

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.building.approximate import exact_queries
from disco_dist.building.search.interface import Search
from disco_dist.execution.runner import Runner

FIRST_BATCH = 64


def corrected_cores(search: Search, core: Floats, position: Indices, codes: Indices, runner: Runner) -> Floats:
    """Approximate core distances only err upward, so recompute from the top down until the top one is exact."""
    core, doubtful = core.copy(), np.flatnonzero(codes >= 0)
    blocks = search.blocks
    bar, batch = 0.0, FIRST_BATCH
    while len(doubtful := doubtful[core[doubtful] > bar]):
        doubtful = doubtful[np.argpartition(-core[doubtful], min(batch, len(doubtful) - 1))]
        rows, doubtful = doubtful[:batch], doubtful[batch:]
        least = exact_queries.exact_distances(
            search,
            runner,
            "Noise bar",
            position[rows],
            np.full(len(rows), np.inf),
            blocks.settings.min_points,
            writable=False,
        )
        core[rows] = np.minimum(core[rows], blocks.geometry.to_distance(least[:, -1]))
        bar, batch = max(bar, core[rows].max()), 2 * batch
    return core
