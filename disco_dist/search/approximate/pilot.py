"""Choose the cheapest pass that would make an audited sample's lists good enough, which may be to search exactly."""

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.blocks import Blocks
from disco_dist.execution.runner import Runner
from disco_dist.kernels.lists import Lists
from disco_dist.search.approximate.audit import AuditSample, relative_errors, target_error
from disco_dist.search.approximate.probe_costs import AWAY, HOME, SLACKS, TITLE, ProbeCosts, price_probes
from disco_dist.search.approximate.probes import PassPlan, audited_depth, list_radii
from disco_dist.search.products.product_search import ProductSearch

NARROWEST, WIDEST = 10, 60
DESCENT_WORK, DESCENT_POWER = 3e5, 1.4  # per point, times that power of the width
DESCENT_SHARE, LEFT_TO_PROBES = 0.6, 0.2  # of the work that probes alone would need in a point's own block
SPARE_SHARE = 0.05  # of work beyond what the sample needs, where that buys more slack
FEWEST_CROSSINGS = 30  # to judge by how far neighbours lie beyond a border
WIDEST_BORDER = 1.5
MOST_PASSES = 4
SPARSEST, MOST_SPARSEST_SHARE = 2500, 0.1
EXACT = PassPlan(is_exact=True)


def plan_first_pass(search: ProductSearch, sample: AuditSample, runner: Runner) -> PassPlan:
    """Plan the descent. It is the wider, the more work probes alone would need in a point's own block."""
    blocks, exact, target = search.blocks, sample.exact, target_error(search.blocks, len(sample.positions))
    costs = price_probes(search, sample, list_radii(blocks, exact.distances), runner)
    alone = _least_slacks(blocks, costs, exact, Lists.empty(*exact.distances.shape), target)
    at_home, away = costs.work[HOME, alone[HOME]], costs.work[AWAY, alone[AWAY]]
    width = int(np.clip((DESCENT_SHARE * at_home / DESCENT_WORK) ** (1 / DESCENT_POWER), NARROWEST, WIDEST))
    work = DESCENT_WORK * width**DESCENT_POWER + LEFT_TO_PROBES * at_home + away
    return EXACT if not target or is_exact_cheaper(costs, work) else PassPlan(width=width)


def plan_next_pass(search: ProductSearch, sample: AuditSample, runner: Runner) -> PassPlan:
    blocks, target = search.blocks, target_error(search.blocks, len(sample.positions))
    if not target or blocks.audit_pass >= MOST_PASSES:
        return EXACT
    approximate = Lists(*blocks.gather(runner, TITLE, sample.positions, Blocks.distances, _listed))
    costs = price_probes(search, sample, list_radii(blocks, approximate.distances), runner)
    needed = costs.work[[HOME, AWAY], _least_slacks(blocks, costs, sample.exact, approximate, target)]
    if is_exact_cheaper(costs, needed.sum()):
        return EXACT
    home_slack, away_slack = (
        float(SLACKS[np.searchsorted(work, own + SPARE_SHARE * needed.sum(), side="right") - 1])
        for work, own in zip(costs.work, needed, strict=True)
    )
    crossings = costs.border[~costs.is_home & (costs.border < np.inf)]
    border = (
        WIDEST_BORDER
        if len(crossings) < FEWEST_CROSSINGS
        else float(np.clip(1.2 * crossings.max(), 0.01, WIDEST_BORDER))
    )
    exact_from = _sparsest_from(list_radii(blocks, sample.exact.distances), blocks.n_points)
    return PassPlan(False, 0, home_slack, away_slack, border, exact_from)


def is_exact_cheaper(costs: ProbeCosts, work: float) -> bool:
    return costs.exact_work <= work


def _least_slacks(blocks: Blocks, costs: ProbeCosts, exact: Lists, approximate: Lists, target: float) -> list[int]:
    """The cheapest places in SLACKS, at home and away, that bring the mean error of these lists down to the target."""
    depth, rows = audited_depth(blocks), np.arange(len(exact.distances), dtype=np.int64)[:, None] << 32
    findable = ~np.isin(rows + exact.neighbours, rows + approximate.neighbours) & (costs.border < np.inf)

    def suffices(home: int, away: int) -> bool:
        is_found = findable & (costs.needed <= np.where(costs.is_home, home, away))
        both = np.hstack([approximate.distances[:, :depth], np.where(is_found, exact.distances, np.inf)])
        # What lies past the sample's lists is unknown, but hardly much farther than their last entry.
        last = np.minimum(np.partition(both, depth - 1, axis=1)[:, depth - 1], 1.2 * exact.distances[:, -1])
        return bool(relative_errors(blocks, last, exact.distances[:, depth - 1]).mean() <= target)

    home, away = 0, len(SLACKS) - 1
    enough = [[away, away]]
    while home < len(SLACKS) and away >= 0:  # along the edge of what suffices
        if suffices(home, away):
            enough.append([home, away])
            away -= 1
        else:
            home += 1
    return min(enough, key=lambda places: costs.work[[HOME, AWAY], places].sum())


def _sparsest_from(radius: Floats, n_points: int) -> float:
    """The list radius from which points always search exactly, by the radii of a sample.

    Paths between clusters lead through the sparsest points, so one error there can move every b of a cluster. They
    are too few for an audit to see.
    """
    return float(np.quantile(radius, 1 - min(SPARSEST / n_points, MOST_SPARSEST_SHARE))) or np.finfo(float).tiny.item()


def _listed(blocks: Blocks, block: int) -> Array:
    return blocks.lists(block).neighbours
