"""Each point's nearest neighbours, and so its core distance. A block's task visits the blocks that it reaches."""

from dataclasses import replace

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.execution.runner import Runner
from disco_dist.kernels import cells, descent, kdtree, threads
from disco_dist.kernels.indexes import CellBlock, Lists
from disco_dist.stages.job import Job
from disco_dist.stages.partition import OUTLINE

FIRST_PROBES = 8
PROBE_GROWTH = 4
SMALLEST_DESCENT = 2 * descent.WIDTH


def find_neighbours(job: Job, runner: Runner) -> None:
    job.complete(runner, "Neighbours", list_neighbours, job.lists_folder)


def probes(job: Job) -> int | None:
    """How many of its nearest cells a point searches at this effort; None for all, which is exact."""
    count = max(FIRST_PROBES, 8 * job.list_width // cells.CELL_SIZE) * PROBE_GROWTH**job.effort
    everything = job.effort and 2 * count > job.n_points / cells.CELL_SIZE
    return None if everything or not job.approximate else int(count)


def others_by_distance(job: Job, block: int) -> list[int]:
    """The other blocks, nearest first, since near ones shrink the search for the rest."""
    shapes, owner = job.records.view(OUTLINE, "shapes", "owner")
    middles = shapes.mean(axis=1) if job.kd_tree else shapes
    distances = np.abs(middles - np.median(middles[owner == block], axis=0)).sum(axis=1)
    return [other for other in dict.fromkeys(owner[np.argsort(distances)].tolist()) if other != block]


def list_neighbours(job: Job, block: int) -> None:
    lists = _by_kd_trees(job, block) if job.kd_tree else _by_cells(job, block)
    core = lists.distances[:, job.settings.min_points - 1].copy()
    job.records.write(
        f"{job.lists_folder}/{block}", {"distances": lists.distances, "neighbours": lists.neighbours, "core": core}
    )


def _by_kd_trees(job: Job, block: int) -> Lists:
    own = job.tree_block(block)
    lists, leaves = Lists.empty(job.starts[block + 1] - job.starts[block], job.list_width), own.leaf_ranges()
    own.improve_neighbours(own.tree.columns, leaves, lists)
    radii, boxes = None, job.records.view(OUTLINE, "shapes")[0]
    for other in others_by_distance(job, block):
        if radii is None:
            radii = np.maximum.reduceat(lists.distances[:, -1], leaves[:, 0])
            farthest = radii.max()
        reaching = kdtree.leaf_gaps(own.tree, boxes[other], own.manhattan, farthest) < radii
        if reaching.any():
            job.tree_block(other).improve_neighbours(own.tree.columns, leaves[reaching], lists)
            radii = None
    return lists


def _by_cells(job: Job, block: int) -> Lists:
    own = job.cell_block(block)
    points, others = own.points, others_by_distance(job, block)
    lists = Lists.empty(len(points), min(job.list_width, job.n_points))
    searching = unsettled = np.arange(len(points))  # those that search other blocks, and those that search their own
    if job.effort:
        earlier = replace(job, effort=job.effort - 1).lists(block)
        lists.distances[:], lists.neighbours[:] = earlier.distances, earlier.neighbours
        del earlier
        searching = unsettled = np.flatnonzero(lists.distances[:, job.audited_depth - 1] >= job.redo_from)
    elif job.approximate and len(points) >= SMALLEST_DESCENT:
        seed = int(job.rng(2, block).integers(2**31))
        descent.seed_lists(points, own.first_id, own.manhattan, lists.distances, lists.neighbours, seed, job.cores)
        unsettled = descent.doubtful(lists.distances, lists.neighbours, own.first_id)
    count = probes(job)
    if count is None:
        for other in [block, *others]:
            _improve_some(job.cell_block(other), points, lists, searching, np.full(len(points), np.inf))
        return lists
    reach, wanted = _nearest_cells(job, points, searching if others else unsettled, count)
    _improve_some(own, points, lists, unsettled, reach)
    for other in others:
        if len(asking := np.flatnonzero(wanted & np.uint64(1 << other % 64))):
            _improve_some(job.cell_block(other), points, lists, asking, reach)
    if len(unfilled := np.flatnonzero(lists.neighbours[:, -1] < 0)):
        for other in [block, *others]:
            _improve_some(job.cell_block(other), points, lists, unfilled, np.full(len(points), np.inf))
    return lists


def _improve_some(target: CellBlock, points: Array, lists: Lists, asking: Array, reach: Floats) -> None:
    for part in threads.slices(len(asking), 4 * cells.BATCH * threads.allowed()):
        rows = asking[part]
        some = Lists(lists.distances[rows], lists.neighbours[rows])
        target.improve_neighbours(points[rows], some, reach[rows])
        lists.distances[rows], lists.neighbours[rows] = some.distances, some.neighbours


def _nearest_cells(job: Job, points: Array, asking: Array, count: int) -> tuple[Floats, Array]:
    """Per point, the distance to its `count`-th nearest centre, and a bit for each block (modulo 64) that near."""
    centres, owner = job.records.view(OUTLINE, "shapes", "owner")
    bits = np.uint64(1) << (owner % 64).astype(np.uint64)
    reach, wanted = np.zeros(len(points)), np.zeros(len(points), np.uint64)

    def rank(part: slice) -> None:
        rows = asking[part]
        distances, _, margin = cells.centre_distances(centres, points[rows], job.geometry.manhattan)
        least, nearest = cells.nearest_cells(distances, min(count, len(centres)))
        reach[rows] = least[:, -1] * (1 + 1e-6) + 2 * margin
        wanted[rows] = np.bitwise_or.reduce(bits[nearest], axis=1)

    threads.each(rank, threads.slices(len(asking), cells.BATCH // 4))
    return reach, wanted
