"""Exact searches from a few points, in one pass over the blocks. For the approximate method."""

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.building.blocks import Blocks
from disco_dist.building.search.interface import Search
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists

BATCH_BYTES = 8 << 20  # the queries travel with the tasks


def exact_lists(search: Search, runner: Runner, title: str, positions: Array, limits: Floats, count: int) -> Lists:
    """Each point's `count` nearest. Where fewer lie below its reduced limit, the rest have that distance and -1."""
    blocks, lists = search.blocks, _filled(limits, count)
    for part in threads.slices(len(positions), max(16, BATCH_BYTES // (4 * blocks.row_values))):
        (points,) = blocks.gather(runner, title, positions[part], Blocks.points)
        found = runner.map(
            title, _nearest_in_blocks, (search, points, limits[part], count), runner.share_out(blocks.numbers)
        )
        distances, neighbours = (
            np.hstack([own.distances for own in found]),
            np.hstack([own.neighbours for own in found]),
        )
        least = np.lexsort((neighbours, distances), axis=1)[:, :count]
        lists.distances[part] = np.take_along_axis(distances, least, axis=1)
        lists.neighbours[part] = np.take_along_axis(neighbours, least, axis=1)
    return lists


def _filled(limits: Floats, count: int) -> Lists:
    lists = Lists.empty(len(limits), count)
    lists.distances[:] = limits[:, None]
    return lists


def _nearest_in_blocks(shared: tuple[Search, Array, Floats, int], numbers: list[int]) -> Lists:
    search, points, limits, count = shared
    lists = _filled(limits, count)
    for block in numbers:
        search.nearest_in_block(block, points, lists)
    return lists
