"""What the pilot decides for a pass of the neighbour search: exact lists, or leaders and which a point joins."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np

from disco_dist.arrays import Array, end_to_end
from disco_dist.blocks import Blocks
from disco_dist.kernels import threads
from disco_dist.search.approximate.kernels import leaf_join
from disco_dist.search.products.kernels import cell_index
from disco_dist.search.products.kernels.cell_index import BATCH
from disco_dist.storage.records import WORK

PASSES = f"{WORK}/passes"
EXACT_FROM = f"{WORK}/exact-from"  # per pass, the reduced distance at the audited depth past which lists are exact
STEPS, NEAR_LEADERS = 2, 12
LEAST_FANOUT = 4  # with fewer, two clusters can touch and share no leaf, which no sample shows


class PassPlan(NamedTuple):
    """How one pass searches."""

    most_leaves: int = 0  # that a point joins; 0 for exact lists
    reach: float = np.inf  # the largest remoteness of a leaf that it joins

    @property
    def is_exact(self) -> bool:
        return not self.most_leaves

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
    for _ in range(STEPS):
        means = leaders.astype(np.float64)
        cell_index.move_to_means(means, sample, nearest_centres(sample, leaders))
        if blocks.metric.on_sphere:  # or the shortest means would be near to everything
            means /= np.linalg.norm(means, axis=1, keepdims=True).clip(np.finfo(np.float32).tiny)
        leaders = means.astype(sample.dtype)
    # A crowded leader is near to many points, so it gets less discount, which evens out the leaves. The lonelier half
    # all get the same, or noise would keep to leaders of its own, though its neighbours lie in the clusters.
    near = leaf_join.nearest_leaders(leaders, np.zeros(len(leaders)), leaders, min(NEAR_LEADERS, len(leaders)))
    discounts = np.minimum(spacing := near.distances.mean(axis=1), np.median(spacing)) / 2
    blocks.records.write(f"{folder(blocks)}/leaders", {"points": leaders, "discounts": discounts})


def nearest_centres(points: Array, centres: Array) -> Array:
    """About each point's nearest centre, by products of codes, which take half as long as those of floats."""
    search = partial(leaf_join.nearest_leaders, centres.astype(points.dtype), np.zeros(len(centres)), count=1)
    found = threads.each(search, np.split(points, np.arange(2 * BATCH, len(points), 2 * BATCH)))
    return np.concatenate([own.neighbours[:, 0] for own in found], dtype=np.intp).clip(0)


def nearest_leaders(blocks: Blocks, points: Array, count: int, cuts: Array | None = None) -> list[Array]:
    """Per point, its nearest leaders or -1, and their remoteness. Between any `cuts`, the points lie together."""
    leaders, discounts = blocks.records.view(f"{folder(blocks)}/leaders", "points", "discounts")

    def search(some: Array) -> tuple[Array, Array]:
        found = leaf_join.nearest_leaders(leaders, discounts, some, count)
        return found.neighbours, leaf_join.remoteness(leaders, found.distances, found.neighbours, LEAST_FANOUT)

    batches = np.split(points, np.arange(BATCH, len(points), BATCH) if cuts is None else cuts)
    return end_to_end(threads.each(search, batches))


def audited_depth(blocks: Blocks) -> int:
    """How many neighbours the audit checks: at least 5, since the tree needs good lists even where min_points is 1."""
    return min(max(blocks.settings.min_points, 5), blocks.n_points)
