"""Mending lists by probing cells: a point meets those whose centre is not much farther away than its own cell's."""

from typing import NamedTuple, Self

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.blocks import Blocks
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists
from disco_dist.search.interface import CUTS, OUTLINE
from disco_dist.search.kernels import regions
from disco_dist.search.products.product_search import ProductSearch
from disco_dist.storage.records import WORK

PASSES = f"{WORK}/passes"
MOST_REGIONS = 64  # that one point visits


class PassPlan(NamedTuple):
    """How one pass searches. Lengths are shares of a point's list radius: the plain distance at the audited depth."""

    is_exact: bool = False
    width: int = 0  # of the descent, in the first pass
    home_slack: float = 0.0  # how much farther than its own a centre may lie, in the point's own block
    away_slack: float = 0.0  # and in the others
    border: float = 0.0  # it visits the blocks whose region is as near as this
    exact_from: float = np.inf  # a list radius from which it searches exactly

    def write(self, blocks: Blocks, number: int) -> None:
        blocks.records.write(f"{PASSES}/{number}", {name: np.array([value]) for name, value in self._asdict().items()})

    @classmethod
    def read(cls, blocks: Blocks) -> Self:
        """The plan of the pass that the blocks' lists come from."""
        return cls(*(value.item() for value in blocks.records.read(f"{PASSES}/{blocks.audit_pass}", *cls._fields)))


def audited_depth(blocks: Blocks) -> int:
    """How many neighbours the audit checks: at least 5, since the tree needs good lists even where min_points is 1."""
    return min(max(blocks.settings.min_points, 5), blocks.n_points)


def list_radii(blocks: Blocks, distances: Floats) -> Floats:
    return blocks.metric.norm.plain(distances[:, audited_depth(blocks) - 1].copy())


def reach(to_own_centre: Floats, radius: Floats, slack: float) -> Floats:
    return (to_own_centre + slack * radius) * (1 + 1e-9) if slack < np.inf else np.full(len(radius), np.inf)


def probe(search: ProductSearch, block: int, lists: Lists, plan: PassPlan) -> None:
    blocks, others, to_own_centre = search.blocks, search.others_by_distance(block), search.cells(block).radius
    radius = list_radii(blocks, lists.distances)
    search.improve(block, lists, np.arange(len(radius)), block, reach(to_own_centre, radius, plan.home_slack))
    visiting = visits(blocks, blocks.points(block), plan.border * radius) if others else {}
    for other in filter(visiting.__contains__, others):
        asking = visiting.pop(other)[0]
        search.improve(block, lists, asking, other, reach(to_own_centre[asking], radius[asking], plan.away_slack))
    doubtful = (list_radii(blocks, lists.distances) >= plan.exact_from) | (lists.neighbours[:, -1] < 0)
    for other in [block, *others]:
        search.improve(block, lists, np.flatnonzero(doubtful), other)


def visits(blocks: Blocks, points: Array, within: Floats) -> dict[int, tuple[Indices, Floats]]:
    """Per block, the points that have its region within their own plain distance, and at what share of that."""
    cuts = regions.Cuts(*blocks.records.view(CUTS, *regions.Cuts._fields))
    (region_of_block,) = blocks.records.view(OUTLINE, "region")

    def find(rows: slice) -> tuple[Array, Array, Array]:
        most = min(MOST_REGIONS, len(cuts.threshold) + 1)
        gaps, found = regions.regions_in_reach(points[rows], cuts, within[rows], most)
        places = rows.start + np.nonzero(found >= 0)[0].astype(np.int32)
        return places, found[found >= 0], (gaps[found >= 0] / within[places]).astype(np.float32)

    places, region, share = map(
        np.concatenate, zip(*threads.each(find, threads.slices(len(points), 4096)), strict=True)
    )
    order = np.argsort(region, kind="stable")
    starts = np.searchsorted(region[order], np.arange(len(cuts.threshold) + 2))
    chosen = {block: order[starts[own] : starts[own + 1]] for block, own in enumerate(region_of_block.tolist())}
    return {block: (places[some], share[some]) for block, some in chosen.items() if len(some)}
