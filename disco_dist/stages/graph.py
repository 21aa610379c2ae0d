"""Reduce each block's share of the mutual-reachability graph to a forest, and settle what the block can alone.

Each point gets a bound: no edge of its own that the forest does not account for is lighter. Forest edges that the
bounds vouch for are sure, and join the points into fragments. The rest stay open for the global rounds.
Most sure edges are sealed too: nothing outside can come between their ends, so they are built into subtrees of the
dendrogram here.
"""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.execution.runner import Runner
from disco_dist.kernels import dendrogram, kd_forest, kdtree, list_forest
from disco_dist.kernels.dendrogram import Subtrees
from disco_dist.kernels.edges import OPEN, SEALED, SURE, Edges, by_weight, contract, no_edges, take
from disco_dist.kernels.kd_search import least_core_per_node
from disco_dist.stages.job import GRAPH, Job
from disco_dist.stages.neighbours import find_neighbours, list_neighbours, others_by_distance
from disco_dist.stages.partition import OUTLINE


def build_graph(job: Job, runner: Runner) -> None:
    """An approximate job has its neighbour lists already, since they are audited."""
    if job.kd_tree:  # a forest needs only its own block's lists, so no task has to wait for the others
        job.complete(runner, "Neighbours and block forests", _list_and_build, GRAPH)
        return
    if not job.approximate:
        find_neighbours(job, runner)
    job.complete(runner, "Block forests", _build_forest, GRAPH)


def read_edges(job: Job, block: int, kind: str) -> Edges:
    """`kind` is "sure" or "open"."""
    return Edges(*job.records.read(f"{GRAPH}/{block}", *(f"{kind}_{field}" for field in Edges._fields)))


def read_subtrees(job: Job, block: int) -> Subtrees:
    return Subtrees(*job.records.view(f"{GRAPH}/{block}", *Subtrees._fields))


def numbered_throughout(job: Job, field: str, firsts: Array) -> Indices:
    """Every point's "fragment" or "subtree", with each block's numbers counting from its entry in `firsts`."""
    numbers = np.empty(job.n_points, np.int32)
    for block in job.blocks:
        np.add(job.records.view(f"{GRAPH}/{block}", field)[0], int(firsts[block]), out=numbers[job.span(block)])
    return numbers


def _list_and_build(job: Job, block: int) -> None:
    if not job.records.has(f"{job.lists_folder}/{block}"):
        list_neighbours(job, block)
    _build_forest(job, block)


def _build_forest(job: Job, block: int) -> None:
    forest, bound = _from_kd_tree(job, block) if job.kd_tree else _from_lists(job, block)
    forest, span = by_weight(forest), job.span(block)
    record: dict[str, Array] = {"bound": bound}
    if job.kd_tree and len(job.blocks) == 1:
        sealed, sure, still_open = forest, no_edges(), no_edges()
        fragment, floor = np.zeros(len(bound), np.int32), bound[:1]
    else:
        one, other = (np.where((span.start <= end) & (end < span.stop), end - span.start, -1) for end in forest[:2])
        fate, fragment, floor = contract(one, other, forest.weight, bound)
        if job.approximate:  # its bounds may be wrong, so a lighter edge can still turn up
            fate[fate == SEALED] = SURE
        sealed = take(Edges(one, other, forest.weight), fate == SEALED)
        sure, still_open = take(forest, fate == SURE), take(forest, fate == OPEN)
        if job.kd_tree:
            record["node_core"] = least_core_per_node(job.tree_block(block).tree.nodes, job.core(block))
    subtrees, subtree = dendrogram.subtrees(
        sealed._replace(weight=job.geometry.to_distance(sealed.weight)), job.rows(block)
    )
    record |= subtrees._asdict() | {
        "subtree": subtree,
        "fragment": fragment,
        "floor": floor,
        "fragment_size": np.bincount(fragment),
    }
    for kind, edges in (("sure", sure), ("open", still_open)):
        record |= {f"{kind}_{field}": values for field, values in edges._asdict().items()}
    job.records.write(f"{GRAPH}/{block}", record)


def _from_kd_tree(job: Job, block: int) -> tuple[Edges, Floats]:
    """The block's own spanning tree has every inner edge that the global one needs, so only edges out are unknown."""
    own, core = job.tree_block(block), job.core(block)
    (neighbours,) = job.records.view(f"{job.lists_folder}/{block}", "neighbours")
    tree = kd_forest.spanning_tree(own.tree, core, neighbours, own.first_id, own.manhattan)
    gaps = np.full(len(own.tree.leaves), np.inf)
    (boxes,) = job.records.view(OUTLINE, "shapes")
    for other in others_by_distance(job, block):
        np.minimum(gaps, kdtree.leaf_gaps(own.tree, boxes[other], own.manhattan, gaps.max()), out=gaps)
    bound = np.maximum(core, np.repeat(gaps, np.diff(own.leaf_ranges())[:, 0]))
    return Edges(tree.source + own.first_id, tree.target + own.first_id, tree.weight), bound


def _from_lists(job: Job, block: int) -> tuple[Edges, Floats]:
    """An edge that is missing from a point's list is no shorter than the list's last."""
    lists, span = job.lists(block), job.span(block)
    elsewhere = (lists.neighbours < span.start) | (lists.neighbours >= span.stop)
    guests, guest_number = np.unique(lists.neighbours[elsewhere], return_inverse=True)
    neighbours = lists.neighbours - np.int32(span.start)
    neighbours[elsewhere] = len(neighbours) + guest_number
    hosts = job.block_of(guests)
    guest_cores = [job.core(host)[guests[hosts == host] - job.starts[host]] for host in np.unique(hosts).tolist()]
    forest = list_forest.spanning_forest(lists.distances, neighbours, np.concatenate([job.core(block), *guest_cores]))
    position = np.concatenate([np.arange(span.start, span.stop, dtype=np.int32), guests])
    return Edges(position[forest.source], position[forest.target], forest.weight), lists.distances[:, -1].copy()
