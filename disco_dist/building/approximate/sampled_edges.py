"""The budgeted edge search of an approximate Borůvka round.

Separated clusters appear in none of each other's neighbour lists, yet the edges between them set every b. So a few
points per component search exactly, and then step to whichever member is nearest to what they found.
"""

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.building.approximate import exact_queries
from disco_dist.building.rounds import TITLE, Round
from disco_dist.building.search.cells import CellSearch
from disco_dist.execution.runner import Runner
from disco_dist.kernels.tree.edges import Edges, joined, take

SOURCES_PER_COMPONENT = 8
SOURCES_PER_ROUND = 512  # at least: a pass over the blocks costs about the same for fewer
STEPS = 2


def search_from_samples(search: CellSearch, round_: Round, asking: list[int], runner: Runner) -> Edges:
    """Light edges out of every component that has a point whose bound is below the component's limit."""
    if not asking:
        return joined([])
    n_components = len(round_.limits())
    budget = max(SOURCES_PER_COMPONENT, SOURCES_PER_ROUND // n_components)
    drawn = runner.map(TITLE, _draw_sources, (search, round_, budget), asking)
    positions, component, lots = (np.concatenate(field) for field in zip(*drawn, strict=True))
    sampled = np.bincount(component, minlength=n_components) > budget
    chosen = _first_per_component(component, lots, budget)
    positions, component = positions[chosen], component[chosen]
    # Where every point in need searches, only an edge under the limit matters. Others need a lead to follow.
    limits = np.where(sampled[component], np.inf, round_.limits()[component])
    found, inside = [], False
    for _ in range(1 + 2 * STEPS):
        edges = exact_queries.lightest_edges(search, round_, runner, positions, component, limits, inside=inside)
        improved = edges.target >= 0
        found.append(take(edges, improved))
        # A step that finds nothing lighter has reached a pair that are each other's nearest.
        onward = np.flatnonzero(improved & sampled[component])
        onward = onward[np.argsort(edges.weight[onward], kind="stable")]
        _, first = np.unique(
            edges.target[onward].astype(np.int64) * n_components + component[onward], return_index=True
        )
        onward = onward[first]
        positions, component, limits, inside = edges.target[onward], component[onward], edges.weight[onward], not inside
    return joined(found)


def _draw_sources(shared: tuple[CellSearch, Round, int], block: int) -> tuple[Indices, Indices, Floats]:
    """One more than the budget, which tells the coordinator whether a component has more."""
    search, round_, budget = shared
    blocks, component = search.blocks, round_.components(block)
    needy = np.flatnonzero(round_.bounds(block) < round_.limits()[component]).astype(np.int32)
    lots = blocks.rng(3, round_.number, block).random(len(needy))
    chosen = _first_per_component(component[needy], lots, budget + 1)
    return needy[chosen] + blocks.starts[block], component[needy[chosen]], lots[chosen]


def _first_per_component(component: Indices, lots: Floats, count: int) -> Indices:
    order = np.argsort(component + lots)
    ordered = component[order]
    return np.sort(order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < count]).astype(np.int32)
