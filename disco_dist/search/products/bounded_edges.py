"""The edge search of a Borůvka round on the CPU: by bounds, with an effort that grows while edges are unproven.

Separated clusters appear in none of each other's lists, yet the edges between them set every b. Across a real gap,
bounds are strong and prove the lightest edge. Where there is no gap, edges weigh about a core distance, and the
approximate method stops once more effort finds nothing lighter. The exact one goes on to a proof.
"""

from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.execution.runner import Runner
from disco_dist.kernels.edges import Edges, joined, least_per_group, lightest_per_group, no_edges, take
from disco_dist.kernels.lists import IDLE, Lists
from disco_dist.search.products.kernels import gap_search
from disco_dist.search.products.kernels.cell_index import SHELL_SIZE, START
from disco_dist.search.products.kernels.products import Queries, Targets
from disco_dist.search.products.product_search import ProductSearch
from disco_dist.search.rounds import DOUBTS, TITLE, Round

FIRST_SHELLS, FIRST_PRODUCT = 3, 48  # that a bunch meets by each ranking, and the points on either side of a product
GROWTH, STALL_FACTOR = 4, 1024
# What a round may spend on proofs, in coordinates that are compared: per point, and in all.
WORK_PER_POINT, LEAST_WORK = 2000, 2e9
ROUND_SHARE = 0.04  # of the tolerance


class _Report(NamedTuple):
    """Per component that has searched from a block."""

    component: Indices
    edges: Edges  # target -1 if it found none
    floor: Floats  # reduced
    sources: int
    work: int  # in distances


class BoundedSearch(ProductSearch):
    """The search by products as the CPU runs it, where bounds spare most products in the rounds."""

    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        return search_by_bounds(self, round_, asking, runner)


def search_by_bounds(search: ProductSearch, round_: Round, asking: list[int], runner: Runner) -> Edges:
    blocks, share, weight = search.blocks, round_.sizes() / search.blocks.n_points, round_.limits()
    allowed = ROUND_SHARE * blocks.settings.tolerance if blocks.settings.method == "approximate" else 0
    budget, cost = LEAST_WORK + WORK_PER_POINT * blocks.n_points, blocks.dimensions + 32
    found, doubt, searching = [no_edges()], np.zeros(len(weight)), weight > 0
    pairs_per_distance = 2 * gap_search.PAIRS_PER_DISTANCE if blocks.metric.norm.is_squared else 1
    is_exact_cheaper = not allowed and cost * (share @ searching) * blocks.n_points**2 < LEAST_WORK * pairs_per_distance
    for level in count():
        narrowed = round_.with_limits(level, np.where(searching, weight, IDLE))
        if is_exact_cheaper:
            found.append(ProductSearch.lightest_edges(search, narrowed, asking, runner))
            doubt[searching] = 0
            break
        reports = runner.map(TITLE, _search_block, (search, narrowed, level), asking)
        if not (spent := sum(report.work for report in reports)):
            break
        component = np.concatenate([report.component for report in reports])
        best = lightest_per_group(joined(report.edges for report in reports), component, len(weight))
        floor = least_per_group(np.concatenate([report.floor for report in reports]), component, len(weight))
        found.append(take(best, best.target >= 0))
        before, weight = weight, np.minimum(weight, best.weight)
        slack, gain = _fall(search, weight, floor), _fall(search, before, weight)
        # Each level does more than all before it, so what it gained is more than the next is likely to.
        # Where it gained nothing, the chance of a lighter edge has shrunk, but is not gone.
        doubt[searching] = np.minimum(slack, np.maximum(gain, (doubt if level else slack) / STALL_FACTOR))[searching]
        searching &= slack > 0
        if share @ (slack * searching) < allowed:  # whatever is still to be found cannot matter
            break
        # Where cells mix many small components, bounds say nothing, and a matrix product is the fastest proof.
        every_pair = sum(report.sources for report in reports) * blocks.n_points // pairs_per_distance
        # Two levels are worth a proof, but past the budget there may be no second.
        levels = 2 if cost * every_pair <= budget else 1
        is_exact_cheaper = GROWTH**levels * spent > every_pair
        affordable = budget / (GROWTH * cost * spent) * share[np.unique(component)].sum()  # a share of the points
        improving = searching & (share @ doubt > allowed) & (doubt > 2 * allowed)
        for wanted in (searching, searching & (share * slack > allowed), improving):  # the second could matter alone
            if share[wanted].sum() <= affordable or not allowed:
                break
        if not (searching := wanted | improving).any():
            break
    if blocks.settings.method == "approximate":  # an edge's error shows in the scores on both its sides
        blocks.records.write(f"{DOUBTS}/{round_.number}", {"effect": np.array([2 * share @ doubt])})
    return joined(found)


def _fall(search: ProductSearch, high: Floats, low: Floats) -> Floats:
    """The fall from one reduced weight to another, as a share of the first in the user's distances."""
    falls = low < high
    high, low = (search.blocks.metric.to_distance(weights[falls]) for weights in (high, low))
    fall = np.zeros(len(falls))
    fall[falls] = 1 - np.divide(low, high, out=np.ones(len(low)), where=high > 0)
    return fall


def _search_block(shared: tuple[ProductSearch, Round, int], block: int) -> _Report:
    search, round_, level = shared
    blocks, norm = search.blocks, search.blocks.metric.norm
    limits, component, bound = round_.limits(), round_.components(block), round_.bounds(block)
    if not len(asking := np.flatnonzero(bound < limits[component])):
        return _Report(component[:0], no_edges(), np.empty(0), 0, 0)
    points, others = blocks.points(block), search.by_distance(block)
    bunches = gap_search.bunch(search.cells(block), points, asking, component, norm)

    n_bunches, n_shells = len(bunches.radius), FIRST_SHELLS * GROWTH**level
    meetings = gap_search.Meetings(Lists.empty(n_bunches, n_shells + 1), Lists.empty(n_bunches, n_shells))

    def load(other: int) -> list[Any]:
        loads = search.cells, blocks.core, round_.components
        return [other, *blocks.records.together(*(partial(each, other) for each in loads))]

    for other, cells, core, groups in blocks.each(load, others):
        gap_search.choose_shells(cells, core, groups, blocks.starts[other], bunches, limits, meetings, norm)
    floor = meetings.by_bound.distances[:, -1].copy()
    shells = np.hstack([meetings.by_bound.neighbours[:, :-1], meetings.by_distance.neighbours]).astype(np.int64)
    distinct_meetings = np.unique((shells * n_bunches + np.arange(n_bunches)[:, None])[shells >= 0])
    first_point, bunch = np.divmod(distinct_meetings, n_bunches)

    lists, owner, work = Lists.empty(len(points), 1), blocks.block_of(first_point), len(asking)
    queries = Queries(points, blocks.core(block), component, component, lists.distances, lists.neighbours)
    for other, side in blocks.each(partial(search.in_round, round_), filter(set(owner.tolist()).__contains__, others)):
        cells, there = search.cells(other), owner == other
        shell = np.searchsorted(cells.shells[:, START], first_point[there] - blocks.starts[other])
        targets = Targets(*side, blocks.starts[other])
        pairs, most = np.column_stack([bunch[there], shell]), min(SHELL_SIZE, FIRST_PRODUCT * 2**level)
        meet = partial(gap_search.meet, cells, targets, queries, bound, bunches, most, floor, norm)
        work += gap_search.on_threads(meet, pairs, limits)

    names, number = np.unique(component[asking], return_inverse=True)
    sources = (blocks.starts[block] + asking).astype(np.int32)
    edges = Edges(sources, lists.neighbours[asking, 0], lists.distances[asking, 0])
    floor = norm.terms(np.maximum(floor, 0))
    # The lists vouch for what lies within their reach.
    floor = np.maximum(floor, np.minimum.reduceat(bound[bunches.members], bunches.starts[:-1]))
    least_floor = least_per_group(floor, np.searchsorted(names, bunches.component).astype(np.int32), len(names))
    lightest = lightest_per_group(edges, number.astype(np.int32), len(names))
    return _Report(names, lightest, least_floor, len(asking), work)
