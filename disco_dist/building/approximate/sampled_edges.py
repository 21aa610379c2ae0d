"""First guesses at the edges out of large components, which give the search by bounds a tight limit.

A few points per component search exactly, and then step to whichever member is nearest to what they found.
"""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.building.blocks import Blocks
from disco_dist.building.rounds import TITLE, Round
from disco_dist.building.search.cells import CellSearch
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Side
from disco_dist.kernels.tree.edges import Edges, joined, lightest_per_group, take

SOURCES_PER_COMPONENT = 8
STEPS = 2
LEAST_SIZE, LEAST_SHARE = 16, 1 / 2500  # of a component, so that the number of searches does not grow with n
VALUES_AT_ONCE = 2**20


def search_from_samples(search: CellSearch, round_: Round, asking: list[int], runner: Runner) -> tuple[Edges, Floats]:
    """The edges, and the round's limits as they lower them."""
    blocks, found, lowered = search.blocks, [joined([])], round_.limits()
    drawn = runner.map(TITLE, _draw_sources, (blocks, round_), asking)
    if not drawn:
        return found[0], lowered
    positions, component, lots = (np.concatenate(field) for field in zip(*drawn, strict=True))
    chosen = _first_per_component(component, lots)
    positions, component, limits = positions[chosen], component[chosen], np.full(len(chosen), np.inf)
    for step in range(1 + 2 * STEPS):
        if not len(positions):
            break
        points, core = blocks.gather(runner, TITLE, positions, Blocks.points, Blocks.core)
        shared = search, round_, Side(points, core, component), limits
        edges = joined(runner.map(TITLE, _inward if step % 2 else _outward, shared, runner.share_out(blocks.numbers)))
        edges = lightest_per_group(edges, edges.source, len(positions))
        # A step that finds nothing lighter has reached a pair that are each other's nearest.
        improved = np.flatnonzero(edges.target >= 0)
        found.append(take(edges._replace(source=positions), improved))
        np.minimum.at(lowered, component[improved], edges.weight[improved])
        improved = improved[np.argsort(edges.weight[improved], kind="stable")]
        ends = (edges.target[improved].astype(np.int64) << 32) + component[improved]
        onward = improved[np.unique(ends, return_index=True)[1]]
        positions, component, limits = edges.target[onward], component[onward], edges.weight[onward]
    return joined(found), lowered


def _draw_sources(shared: tuple[Blocks, Round], block: int) -> tuple[Indices, Indices, Floats]:
    blocks, round_ = shared
    component, is_large = round_.components(block), round_.sizes() >= max(LEAST_SIZE, LEAST_SHARE * blocks.n_points)
    needy = np.flatnonzero((round_.bounds(block) < round_.limits()[component]) & is_large[component]).astype(np.int32)
    lots = blocks.rng(3, round_.number, block).random(len(needy))
    chosen = _first_per_component(component[needy], lots)
    return needy[chosen] + blocks.starts[block], component[needy[chosen]], lots[chosen]


def _first_per_component(component: Indices, lots: Floats) -> Array:
    order = np.argsort(component + lots)
    ordered = component[order]
    return np.sort(order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < SOURCES_PER_COMPONENT])


def _outward(shared: tuple[CellSearch, Round, Side, Floats], numbers: list[int]) -> Edges:
    """Edges under their limits from the queries, by place, to other components."""
    search, round_, queries, limits = shared
    limits, found = limits.copy(), []
    for block in numbers:
        index = search.index(block)
        targets = Side(index.points, search.blocks.core(block), round_.components(block))
        lists = index.lightest_edges(targets, queries, limits)
        edges = Edges(np.arange(len(limits), dtype=np.int32), lists.neighbours[:, 0], lists.distances[:, 0])
        found.append(take(edges, edges.target >= 0))
        limits = np.minimum(limits, edges.weight)
    return joined(found)


def _inward(shared: tuple[CellSearch, Round, Side, Floats], numbers: list[int]) -> Edges:
    """Likewise, to the component that each query names."""
    from scipy.spatial.distance import cdist  # the import is slow, and few runs come here

    search, round_, queries, limits = shared
    blocks, found = search.blocks, [joined([])]
    metric = "cityblock" if blocks.geometry.manhattan else "sqeuclidean"
    for block in numbers:
        points, core, component = blocks.points(block), blocks.core(block), round_.components(block)
        order = np.argsort(component, kind="stable").astype(np.int32)
        names = np.unique(queries.component)
        spans = np.searchsorted(component[order], np.column_stack([names, names + 1]))
        for name, (start, stop) in zip(names, spans, strict=True):
            asking = np.flatnonzero(queries.component == name).astype(np.int32)
            for part in threads.slices(stop - start, max(1, VALUES_AT_ONCE // blocks.dimensions)):
                members = order[start:stop][part]
                weights = cdist(queries.points[asking], points[members], metric)
                weights = np.maximum(weights, np.maximum.outer(queries.core[asking], core[members]))
                edges = Edges(asking, blocks.starts[block] + members[weights.argmin(axis=1)], weights.min(axis=1))
                found.append(take(edges, edges.weight < limits[asking] * (1 - 1e-12)))
    return joined(found)
