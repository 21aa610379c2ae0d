"""The exact edge search of a Borůvka round: every point whose bound is below its component's limit looks outside."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial

import numpy as np

from disco_dist.arrays import Indices
from disco_dist.execution.runner import Runner
from disco_dist.kernels import kd_search, kdtree
from disco_dist.kernels.edges import Edges, joined, lightest_per_group, no_edges, take
from disco_dist.kernels.kd_search import Side
from disco_dist.stages.job import GRAPH
from disco_dist.stages.neighbours import others_by_distance
from disco_dist.stages.partition import OUTLINE
from disco_dist.stages.rounds import TITLE, Round
from disco_dist.storage.records import WORK

FINDS = f"{WORK}/finds"
MOST_BLOCKS_HELD = 8  # each keeps files open


def sweep(round_: Round, blocks: list[int], runner: Runner) -> Edges:
    """Per block and component, the lightest edge out of the component, if it beats the limit."""
    if not round_.job.kd_tree:
        return joined(runner.map(TITLE, _sweep_cells, round_, blocks))
    # Only the rims of k-d blocks search. The finds come back as records, since Dask takes longer to fetch a result.
    job = round_.job
    bundles = runner.bundles(blocks, light_bytes=8 * job.dimensions * job.n_points)
    names = [f"{FINDS}/{round_.number}-{number}-of-{len(bundles)}" for number in range(len(bundles))]
    runner.map(TITLE, _sweep_bundle, round_, zip(names, bundles, strict=True))
    found = joined(Edges(*job.records.read(name, *Edges._fields)) for name in names)
    return take(found, np.argsort(found.source))  # so that ties fall the same way however the blocks were bundled


class _Block:
    """A k-d block as this round sees it."""

    def __init__(self, round_: Round, block: int) -> None:
        job = round_.job
        self.index = job.tree_block(block)
        self.side = Side(self.index.tree.columns, job.core(block), round_.components(block))
        self.bound, self.node_core = job.records.view(f"{GRAPH}/{block}", "bound", "node_core")

    @cached_property
    def node_component(self) -> Indices:
        return kd_search.component_per_node(self.index.tree.nodes, self.side.component)


def _sweep_bundle(round_: Round, named: tuple[str, list[int]]) -> None:
    name, blocks = named
    # Blocks share neighbours. Only small blocks are bundled, so holding some of them takes little memory.
    load = lru_cache(MOST_BLOCKS_HELD if len(blocks) > 1 else 0)(partial(_Block, round_))
    round_.job.records.write(name, joined(_sweep_kd_trees(round_, block, load) for block in blocks)._asdict())


def _sweep_kd_trees(round_: Round, block: int, load: Callable[[int], _Block]) -> Edges:
    job, limits, own = round_.job, round_.limits(), load(block)
    leaves, count = own.index.leaf_ranges(), len(own.bound)
    radii = kd_search.leaf_limits(leaves, own.bound, own.side.component, limits)
    found = Edges(np.empty(0, np.int32), np.full(count, -1, np.int32), np.empty(count))
    boxes, farthest = job.records.view(OUTLINE, "shapes")[0], radii.max()
    for other in others_by_distance(job, block):
        if (reaching := kdtree.leaf_gaps(own.index.tree, boxes[other], job.geometry.manhattan, farthest) < radii).any():
            target = load(other)
            target.index.find_outsiders(
                target.side,
                target.node_core,
                target.node_component,
                own.side,
                leaves[reaching],
                own.bound,
                limits,
                found,
            )
    asked = np.flatnonzero(found.target >= 0).astype(np.int32)
    found = Edges(asked + own.index.first_id, found.target[asked], found.weight[asked])
    best = lightest_per_group(found, own.side.component[asked], len(limits))
    return take(best, best.target >= 0)


def _sweep_cells(round_: Round, block: int) -> Edges:
    job, limits = round_.job, round_.limits()
    (bound,) = job.records.view(f"{GRAPH}/{block}", "bound")
    component = round_.components(block)
    asked = np.flatnonzero(bound < limits[component]).astype(np.int32)
    queries = Side(job.points(block)[asked], job.core(block)[asked], component[asked])
    best = no_edges(len(limits))
    for other in [block, *others_by_distance(job, block)]:
        target = job.cell_block(other)
        found = target.lightest_per_component(
            Side(target.points, job.core(other), round_.components(other)), queries, limits
        )
        lighter = found.target >= 0
        best.source[lighter] = job.starts[block] + asked[found.source[lighter]]
        best.target[lighter] = found.target[lighter]
        best.weight[lighter] = limits[lighter] = found.weight[lighter]
        del target
    return take(best, best.target >= 0)
