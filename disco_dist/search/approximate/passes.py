"""What the pilot decides for a pass of the neighbour search: exact lists, or leaders and how many a point joins."""

from typing import NamedTuple, Self

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.blocks import Blocks
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.norms import SQUARED
from disco_dist.search.products.kernels import cell_index, cell_search
from disco_dist.search.products.kernels.products import as_queries, as_targets
from disco_dist.storage.records import WORK

PASSES = f"{WORK}/passes"
STEPS = 2


class PassPlan(NamedTuple):
    """How one pass searches."""

    leaders: int = 0  # how many were asked for, which names their record
    fanout: int = 0  # the leaves that a point joins; 0 for exact lists
    exact_from: float = np.inf  # a list radius from which a point searches exactly

    @property
    def is_exact(self) -> bool:
        return not self.fanout

    def write(self, blocks: Blocks) -> None:
        arrays = {name: np.array([value]) for name, value in self._asdict().items()}
        blocks.records.write(f"{PASSES}/{blocks.audit_pass}", arrays)

    @classmethod
    def read(cls, blocks: Blocks) -> Self:
        return cls(*(value.item() for value in blocks.records.view(f"{PASSES}/{blocks.audit_pass}", *cls._fields)))


def folder(blocks: Blocks) -> str:
    """Where a pass keeps its checkpoints."""
    return f"{WORK}/pass-{blocks.audit_pass}"


def write_leaders(blocks: Blocks, sample: Array, count: int) -> None:
    """Fit the pass's leaders to a sample by a few steps of k-means, which saves a quarter of the leaves per point."""
    leaders = sample[np.unique(sample[:count].view(f"V{sample[0].nbytes}"), return_index=True)[1]]
    for step in range(STEPS + 1):
        cells, order = cell_index.build(leaders, SQUARED, blocks.rng(3))
        leaders = leaders[order]
        if step < STEPS:
            means = leaders.astype(np.float64)
            cell_index.move_to_means(means, sample, _nearest(leaders, cells, sample, 1)[:, 0].clip(0).astype(np.intp))
            if blocks.metric.on_sphere:  # or the shortest means would be near to everything
                means /= np.linalg.norm(means, axis=1, keepdims=True).clip(np.finfo(np.float32).tiny)
            leaders = means.astype(sample.dtype)
    blocks.records.write(f"{folder(blocks)}/leaders-{count}", {"points": leaders, **cells._asdict()})


def nearest_leaders(blocks: Blocks, n_leaders: int, points: Array, count: int) -> Indices:
    """Per point, the numbers of its nearest leaders, or -1. Euclidean under any norm, since that has a product."""
    leaders, *cells = blocks.records.view(f"{folder(blocks)}/leaders-{n_leaders}", "points", *cell_index.Cells._fields)
    return _nearest(leaders, cell_index.Cells(*cells), points, count)


def _nearest(leaders: Array, cells: cell_index.Cells, points: Array, count: int) -> Indices:
    lists = Lists.empty(len(points), count)
    cell_search.search(cells, as_targets(leaders, 0), as_queries(points, lists), np.full(len(points), np.inf), SQUARED)
    return lists.neighbours


def audited_depth(blocks: Blocks) -> int:
    """How many neighbours the audit checks: at least 5, since the tree needs good lists even where min_points is 1."""
    return min(max(blocks.settings.min_points, 5), blocks.n_points)


def list_radii(blocks: Blocks, distances: Floats) -> Floats:
    """Per list, the plain distance at the audited depth."""
    return blocks.metric.norm.plain(distances[:, audited_depth(blocks) - 1].copy())
