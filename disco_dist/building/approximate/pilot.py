"""Choose the cheapest orders that would make an audited sample's lists good enough, which may be to search exactly."""

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.building.approximate.audit import audited_depth, relative_errors
from disco_dist.building.approximate.probes import Orders, list_radii
from disco_dist.building.approximate.survey import AWAY, HOME, SLACKS, TITLE, Survey, survey
from disco_dist.building.blocks import Blocks
from disco_dist.building.search.cells import CellSearch
from disco_dist.building.search.interface import AuditSample
from disco_dist.execution.runner import Runner
from disco_dist.kernels.lists import Lists

NARROWEST, WIDEST = 10, 60
DESCENT_WORK, DESCENT_POWER = 3e5, 1.4  # per point, times that power of the width
DESCENT_SHARE, LEFT_TO_PROBES = 0.6, 0.2  # of the work that probes alone would need in a point's own block
SPARE_SHARE = 0.05  # of work beyond what the sample needs, where that buys more slack
FEWEST_CROSSINGS = 30  # to judge by how far neighbours lie beyond a border
WIDEST_BORDER = 1.5
MOST_PASSES = 4
SPARSEST, MOST_SPARSEST_SHARE = 2500, 0.1
EXACT = Orders(is_exact=True)


def first_orders(search: CellSearch, sample: AuditSample, target: float, runner: Runner) -> Orders:
    """Descent sees only a point's own block. It is the wider, the more work probes alone would need there."""
    blocks, exact = search.blocks, sample.exact
    surveyed = survey(search, sample, list_radii(blocks, exact.distances), runner)
    alone = _least_slacks(blocks, surveyed, exact, Lists.empty(*exact.distances.shape), target)
    at_home, away = surveyed.work[HOME, alone[HOME]], surveyed.work[AWAY, alone[AWAY]]
    width = int(np.clip((DESCENT_SHARE * at_home / DESCENT_WORK) ** (1 / DESCENT_POWER), NARROWEST, WIDEST))
    work = DESCENT_WORK * width**DESCENT_POWER + LEFT_TO_PROBES * at_home + away
    return EXACT if not target or is_exact_cheaper(surveyed, work) else Orders(width=width)


def further_orders(search: CellSearch, sample: AuditSample, target: float, runner: Runner) -> Orders:
    blocks = search.blocks
    if not target or blocks.audit_pass >= MOST_PASSES:
        return EXACT
    listed = Lists(*blocks.gather(runner, TITLE, sample.positions, Blocks.distances, _listed))
    surveyed = survey(search, sample, list_radii(blocks, listed.distances), runner)
    needed = surveyed.work[[HOME, AWAY], _least_slacks(blocks, surveyed, sample.exact, listed, target)]
    if is_exact_cheaper(surveyed, needed.sum()):
        return EXACT
    home_slack, away_slack = (
        float(SLACKS[np.searchsorted(work, own + SPARE_SHARE * needed.sum(), side="right") - 1])
        for work, own in zip(surveyed.work, needed, strict=True)
    )
    crossings = surveyed.border[~surveyed.is_home & (surveyed.border < np.inf)]
    border = (
        WIDEST_BORDER
        if len(crossings) < FEWEST_CROSSINGS
        else float(np.clip(1.2 * crossings.max(), 0.01, WIDEST_BORDER))
    )
    exact_from = _sparsest_from(list_radii(blocks, sample.exact.distances), blocks.n_points)
    return Orders(False, 0, home_slack, away_slack, border, exact_from)


def is_exact_cheaper(surveyed: Survey, work: float) -> bool:
    return surveyed.exact_work <= work


def _least_slacks(blocks: Blocks, surveyed: Survey, exact: Lists, listed: Lists, target: float) -> list[int]:
    """The cheapest places in SLACKS, at home and away, that bring the mean error of these lists down to the target."""
    depth, rows = audited_depth(blocks), np.arange(len(exact.distances), dtype=np.int64)[:, None] << 32
    findable = ~np.isin(rows + exact.neighbours, rows + listed.neighbours) & (surveyed.border < np.inf)

    def suffices(home: int, away: int) -> bool:
        is_found = findable & (surveyed.needed <= np.where(surveyed.is_home, home, away))
        both = np.hstack([listed.distances[:, :depth], np.where(is_found, exact.distances, np.inf)])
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
    return min(enough, key=lambda places: surveyed.work[[HOME, AWAY], places].sum())


def _sparsest_from(radius: Floats, n_points: int) -> float:
    """Where the points begin that always search exactly, by the list radii of a sample.

    Paths between clusters lead through the sparsest points, so one error there can move every b of a cluster. They
    are too few for an audit to see.
    """
    return float(np.quantile(radius, 1 - min(SPARSEST / n_points, MOST_SPARSEST_SHARE))) or np.finfo(float).tiny.item()


def _listed(blocks: Blocks, block: int) -> Array:
    return blocks.lists(block).neighbours
