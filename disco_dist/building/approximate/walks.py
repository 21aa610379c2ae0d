"""The blocks' graphs, and the orders under which points walk over them."""

from typing import NamedTuple, Self

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.building.approximate.audit import audited_depth
from disco_dist.building.search.cells import CellSearch
from disco_dist.building.search.interface import CUTS, OUTLINE
from disco_dist.kernels import regions, threads
from disco_dist.kernels.cells import graph_walk
from disco_dist.kernels.cells.compact import Coding
from disco_dist.kernels.cells.graph_walk import Effort, Graph
from disco_dist.kernels.lists import Lists
from disco_dist.storage.records import WORK

GRAPHS = f"{WORK}/graphs"
MOST_REGIONS = 64  # that one point visits
# Per level: the slack on plain distances, the beam, and the most steps. Each takes about twice the one before.
LEVELS = [
    (1.0, 8, 1000),
    (1.05, 16, 2000),
    (1.1, 16, 4000),
    (1.14, 24, 8000),
    (1.17, 24, 16_000),
    (1.2, 32, 30_000),
    (1.24, 48, 40_000),
    (1.3, 96, 60_000),
]


class Orders(NamedTuple):
    """For one pass. Points are chosen by the reduced distance at the audited depth of their lists."""

    level: int
    home_from: float  # from this distance up, a point walks in its own block
    reach: float  # it walks in the blocks that lie within this share of that distance
    exact_from: float  # and if its distance is still this large, it searches exactly

    def as_record(self) -> dict[str, Array]:
        return {name: np.array([value]) for name, value in self._asdict().items()}

    @classmethod
    def read(cls, search: CellSearch, name: str) -> Self:
        return cls(*(value.item() for value in search.blocks.records.read(name, *cls._fields)))


def walk(
    search: CellSearch, target: int, queries: Array, asking: Array, lists: Lists, level: int, depth: int = 0
) -> int:
    """Over the target block's graph. Returns the number of steps."""
    blocks, (slack, beam, most_steps) = search.blocks, LEVELS[level]
    depth = depth or audited_depth(blocks)
    effort = Effort(depth, slack if blocks.geometry.manhattan else slack**2, beam, most_steps + 8 * depth)
    graph = Graph(*blocks.records.view(f"{GRAPHS}/{target}", *Graph._fields))
    coding = Coding(*blocks.records.view(f"{GRAPHS}/{target}", *Coding._fields))
    return graph_walk.improve_lists(graph, coding, search.index(target), queries, asking, lists, effort)


def visits(search: CellSearch, points: Array, radius: Floats, reach: float) -> dict[int, tuple[Indices, Floats]]:
    """Per block, the points that have it within `reach` times their reduced `radius`, and at what share of that."""
    records = search.blocks.records
    cuts, (region_of_block,) = regions.Cuts(*records.view(CUTS, *regions.Cuts._fields)), records.view(OUTLINE, "region")
    radius = radius if search.blocks.geometry.manhattan else np.sqrt(radius)

    def find(rows: slice) -> tuple[Array, Array, Array]:
        most = min(MOST_REGIONS, len(cuts.threshold) + 1)
        gaps, found = regions.regions_in_reach(points[rows], cuts, reach * radius[rows], most)
        places = rows.start + np.nonzero(found >= 0)[0].astype(np.int32)
        return places, found[found >= 0], (gaps[found >= 0] / radius[places]).astype(np.float32)

    places, region, share = map(
        np.concatenate, zip(*threads.each(find, threads.slices(len(points), 4096)), strict=True)
    )
    order = np.argsort(region, kind="stable")
    starts = np.searchsorted(region[order], np.arange(len(cuts.threshold) + 2))
    chosen = {block: order[starts[own] : starts[own + 1]] for block, own in enumerate(region_of_block.tolist())}
    return {block: (places[some], share[some]) for block, some in chosen.items() if len(some)}
