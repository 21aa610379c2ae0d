"""Exact searches from a few points, in one pass over the blocks. For the approximate method."""

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.building.blocks import Blocks
from disco_dist.building.search.interface import Search
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists

BATCH_BYTES = 8 << 20  # the queries travel with the tasks


def exact_distances(search: Search, runner: Runner, title: str, positions: Array, limits: Floats, count: int) -> Floats:
    """Each point's `count` least reduced distances, given a limit that the last is known not to exceed."""
    blocks, least = search.blocks, np.repeat(limits[:, None], count, axis=1)
    for part in threads.slices(len(positions), max(16, BATCH_BYTES // (4 * blocks.dimensions))):
        (points,) = blocks.gather(runner, title, positions[part], Blocks.points)
        shared = search, points, limits[part], count
        for found in runner.map(title, _nearest_in_blocks, shared, runner.share_out(blocks.numbers)):
            least[part] = np.sort(np.hstack([least[part], found]), axis=1)[:, :count]
    return least


def _nearest_in_blocks(shared: tuple[Search, Array, Floats, int], numbers: list[int]) -> Floats:
    search, points, limits, count = shared
    lists = Lists.empty(len(points), count)
    lists.distances[:] = limits[:, None]
    for block in numbers:
        search.nearest_in_block(block, points, lists)
    return lists.distances
