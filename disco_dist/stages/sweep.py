"""The exact edge search of a Borůvka round: every point whose bound is below its component's limit looks outside."""

import numpy as np

from disco_dist.execution.runner import Runner
from disco_dist.kernels import kd_search, kdtree
from disco_dist.kernels.edges import Edges, joined, lightest_per_group, no_edges, take
from disco_dist.kernels.kd_search import Side
from disco_dist.stages.job import GRAPH
from disco_dist.stages.neighbours import others_by_distance
from disco_dist.stages.partition import OUTLINE
from disco_dist.stages.rounds import Round
from disco_dist.storage.records import WORK

FINDS = f"{WORK}/finds"


def sweep(round_: Round, blocks: list[int], runner: Runner) -> Edges:
    """Per block and component, the lightest edge out of the component, if it beats the limit."""
    if not round_.job.kd_tree:
        return joined(runner.map("Borůvka rounds", _sweep_cells, round_, blocks))
    # Only the rims of k-d blocks search. The finds come back as records, since Dask takes longer to fetch a result.
    job = round_.job
    bundles = runner.bundles(blocks, light_bytes=8 * job.dimensions * job.n_points)
    names = [f"{FINDS}/{round_.number}-{number}-of-{len(bundles)}" for number in range(len(bundles))]
    runner.map("Borůvka rounds", _sweep_bundle, round_, zip(names, bundles, strict=True))
    found = joined(Edges(*job.records.read(name, *Edges._fields)) for name in names)
    return take(found, np.argsort(found.source))  # so that ties fall the same way however the blocks were bundled


def _sweep_bundle(round_: Round, named: tuple[str, list[int]]) -> None:
    name, blocks = named
    round_.job.records.write(name, joined(_sweep_kd_trees(round_, block) for block in blocks)._asdict())


def _sweep_kd_trees(round_: Round, block: int) -> Edges:
    job, limits = round_.job, round_.limits()
    own, queries = job.tree_block(block), round_.side(block)
    (bound,) = job.records.view(f"{GRAPH}/{block}", "bound")
    leaves = own.leaf_ranges()
    radii = kd_search.leaf_limits(leaves, bound, queries.component, limits)
    found = Edges(np.empty(0, np.int32), np.full(len(bound), -1, np.int32), np.empty(len(bound)))
    boxes = job.records.view(OUTLINE, "shapes", "owner")[0]
    for other in others_by_distance(job, block):
        if (reaching := kdtree.leaf_gaps(own.tree, boxes[other], own.manhattan) < radii).any():
            (node_core,) = job.records.view(f"{GRAPH}/{other}", "node_core")
            job.tree_block(other).find_outsiders(
                round_.side(other), node_core, queries, leaves[reaching], bound, limits, found
            )
    asked = np.flatnonzero(found.target >= 0).astype(np.int32)
    found = Edges(asked + own.first_id, found.target[asked], found.weight[asked])
    best = lightest_per_group(found, queries.component[asked], len(limits))
    return take(best, best.target >= 0)


def _sweep_cells(round_: Round, block: int) -> Edges:
    job, limits = round_.job, round_.limits()
    (bound,) = job.records.view(f"{GRAPH}/{block}", "bound")
    asked = np.flatnonzero(bound < limits[round_.components(block)]).astype(np.int32)
    queries = Side._make(field[asked] for field in round_.side(block))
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
