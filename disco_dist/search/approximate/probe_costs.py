"""What probes with any slack would cost a sample of points, and which of its true neighbours they would find.

Work is counted in the coordinates of a product, per point, so that choices are the same on every machine.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Mask
from disco_dist.blocks import Blocks
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.search.approximate.audit import AuditSample
from disco_dist.search.approximate.probes import visits
from disco_dist.search.products.kernels.cell_index import CELL, START, STOP, centre_distances
from disco_dist.search.products.kernels.products import PAIRS_PER_ENCODING
from disco_dist.search.products.product_search import ProductSearch
from disco_dist.storage.records import WORK

TITLE = "Pilot"
SAMPLE = f"{WORK}/priced-sample"
SLACKS = np.array([0, *np.geomspace(0.03, 2, 96), np.inf])
HOME, AWAY = range(2)
PAIR_OVERHEAD, MANHATTAN_PAIR = 32, 30  # coordinates, and a factor for a metric that has no product


class ProbeCosts(NamedTuple):
    work: Floats  # (HOME and AWAY, slacks)
    exact_work: float
    needed: Array  # per true neighbour, the place in SLACKS from which on it is found
    border: Floats  # and the share of the list radius at which its block's region lies; infinite if that is not visited
    is_home: Mask


def price_probes(search: ProductSearch, sample: AuditSample, radius: Floats, runner: Runner) -> ProbeCosts:
    """The costs of probing from a sample whose list radii are `radius`."""
    blocks, exact = search.blocks, sample.exact
    points, to_own_centre = blocks.gather(
        runner, TITLE, sample.positions, Blocks.points, partial(_to_own_centre, search)
    )
    home = blocks.block_of(sample.positions)
    ball = blocks.metric.norm.plain(exact.distances[:, -1])
    arrays = {"points": points, "home": home, "to_own_centre": to_own_centre, "radius": radius, "ball": ball}
    blocks.records.write(name := f"{SAMPLE}/{blocks.audit_pass}", arrays | {"neighbours": exact.neighbours})
    pairs, needed, border = zip(
        *runner.map(TITLE, _price_blocks, (search, name), runner.share_out(blocks.numbers)), strict=True
    )
    is_home = blocks.block_of(exact.neighbours) == home[:, None]
    met = np.sum(pairs, axis=0).cumsum(axis=1) / len(home)
    work = met * (blocks.dimensions + PAIR_OVERHEAD) * (1 if blocks.metric.norm.is_squared else MANHATTAN_PAIR)
    # In the exact search a product serves both its ends, which helps as far as both would have asked for it.
    exact_work = work[:, -1].sum() * (1 - min(1, met[:, -1].sum() / blocks.n_points) / 2)
    return ProbeCosts(work, float(exact_work), np.max(needed, axis=0), np.min(border, axis=0), is_home)


def _to_own_centre(search: ProductSearch, _blocks: Blocks, block: int) -> Array:
    return search.cells(block).radius


def _price_blocks(shared: tuple[ProductSearch, str], numbers: list[int]) -> tuple[Floats, Array, Floats]:
    search, name = shared
    blocks, fields = search.blocks, ("points", "home", "to_own_centre", "radius", "ball", "neighbours")
    points, home, to_own_centre, radius, ball, neighbours = blocks.records.read(name, *fields)
    pairs, needed = np.zeros((2, len(SLACKS))), np.zeros(neighbours.shape, np.intp)
    border, visiting = np.full(neighbours.shape, np.inf), visits(blocks, points, radius)
    for block in numbers:
        cells, places = search.cells(block), neighbours - blocks.starts[block]
        starts, stops, cell = (cells.shells[:, field] for field in (START, STOP, CELL))
        is_here, share = (places >= 0) & (places < len(cells.radius)), np.full(len(points), np.inf)
        if block in visiting:
            share[visiting[block][0]] = visiting[block][1]
        share[home == block] = 0
        border[is_here] = share[np.nonzero(is_here)[0]]
        visitors = np.flatnonzero(share < np.inf)
        for part in threads.slices(len(visitors), 512):
            rows = visitors[part]
            to_centres, centre_margin, margin = centre_distances(cells.centres, points[rows], blocks.metric.norm)
            beyond = to_centres - centre_margin[:, None] - margin - to_own_centre[rows] * (1 + 1e-9)
            with np.errstate(divide="ignore", invalid="ignore"):
                slack = np.searchsorted(SLACKS, np.where(beyond > 0, beyond / radius[rows], 0))
            apart = to_centres[cell]
            gap = np.maximum(cells.radius[starts, None] - apart, apart - cells.radius[stops - 1, None]).clip(0)
            met = (stops - starts + PAIRS_PER_ENCODING)[:, None] * (gap < ball[rows])
            bins = slack[cell] + len(SLACKS) * (home[rows] != block)
            pairs += np.bincount(bins.ravel(), met.ravel(), pairs.size).reshape(pairs.shape)
            row, rank = np.nonzero(is_here[rows])
            needed[rows[row], rank] = slack[cell[np.searchsorted(stops, places[rows[row], rank], side="right")], row]
    return pairs, needed, border
