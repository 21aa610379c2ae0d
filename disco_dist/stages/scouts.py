"""The budgeted edge search of an approximate Borůvka round.

Separated clusters appear in none of each other's neighbour lists, yet the edges between them set every b. So a few
scouts per component search exactly, and then step to whichever member is nearest to what they found.
"""

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.execution.runner import Runner
from disco_dist.kernels.edges import Edges, joined, take
from disco_dist.stages import probe
from disco_dist.stages.job import GRAPH
from disco_dist.stages.rounds import TITLE, Round

SCOUTS_PER_COMPONENT = 8
SCOUTS_PER_ROUND = 512  # at least: a pass over the blocks costs about the same for fewer
STEPS = 2


def scout(round_: Round, blocks: list[int], n_components: int, runner: Runner) -> Edges:
    """Light edges out of every component that has a point whose bound is below the component's limit."""
    budget = max(SCOUTS_PER_COMPONENT, SCOUTS_PER_ROUND // n_components)
    drawn = runner.map(TITLE, _volunteers, (round_, budget), blocks)
    positions, component, lots = (np.concatenate(field) for field in zip(*drawn, strict=True))
    sampled = np.bincount(component, minlength=n_components) > budget
    chosen = _first_per_component(component, lots, budget)
    positions, component = positions[chosen], component[chosen]
    # Where every point in need is a scout, only an edge under the limit matters. Others need a lead to follow.
    limits = np.where(sampled[component], np.inf, round_.limits()[component])
    found, inside = [], False
    for _ in range(1 + 2 * STEPS):
        edges = probe.lightest_edges(round_, runner, positions, component, limits, inside=inside)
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


def _volunteers(shared: tuple[Round, int], block: int) -> tuple[Indices, Indices, Floats]:
    """One more than the budget, which tells the coordinator whether a component has more."""
    round_, budget = shared
    job, component = round_.job, round_.components(block)
    needy = np.flatnonzero(job.records.view(f"{GRAPH}/{block}", "bound")[0] < round_.limits()[component]).astype(
        np.int32
    )
    lots = job.rng(3, round_.number, block).random(len(needy))
    chosen = _first_per_component(component[needy], lots, budget + 1)
    return needy[chosen] + job.starts[block], component[needy[chosen]], lots[chosen]


def _first_per_component(component: Indices, lots: Floats, count: int) -> Indices:
    order = np.argsort(component + lots)
    ordered = component[order]
    return np.sort(order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < count]).astype(np.int32)
