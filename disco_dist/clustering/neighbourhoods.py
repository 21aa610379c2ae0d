"""Longer neighbour lists and a search index for a tree's points, in scratch space. A finished tree keeps neither."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypedDict

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.execution.resources import measure
from disco_dist.geometry import Geometry
from disco_dist.kernels import kd_search, kdtree
from disco_dist.kernels.edges import Edges, joined, no_edges, take
from disco_dist.kernels.indexes import Lists
from disco_dist.kernels.kd_search import Side
from disco_dist.plan import make_plan
from disco_dist.stages import audit, neighbours, partition, workspace
from disco_dist.stages.job import Job
from disco_dist.stages.scan import scan
from disco_dist.storage.scratch import Scratch
from disco_dist.tree import Path, Tree


class Room(TypedDict, total=False):
    """The options of `build_tree` that bound a search's memory and place its temporary data."""

    block_size: int | None
    memory_limit: str | int | None
    scratch: Path | None


@dataclass(frozen=True)
class Neighbourhoods:
    """Points are numbered by their position in `job`, and distances are reduced ones of the tree's geometry."""

    job: Job
    rows: Indices  # the input row at each position

    def lists(self, block: int) -> Lists:
        return Lists(self.distances(block), *self.job.records.view(f"{self.job.lists_folder}/{block}", "neighbours"))

    def distances(self, block: int) -> Floats:
        return self.job.records.view(f"{self.job.lists_folder}/{block}", "distances")[0]

    def k_distances(self, k: int) -> Floats:
        """To the k-th neighbour, not counting the point itself."""
        distances = np.empty(self.job.n_points)
        for block in self.job.blocks:
            distances[self.job.span(block)] = self.distances(block)[:, k]
        return distances

    def outsiders(self, asking: Mask, allowed: Mask, group: Indices, reach: float) -> Edges:
        """Edges within reach, from asking points to allowed points of another group. Groups are below n_points.

        They include the shortest such edge of every group that has one.
        """
        job, parts = self.job, []
        search = _by_kd_trees if job.kd_tree else _by_cells
        for block in job.blocks:
            if asking[job.span(block)].any():
                found = search(job, block, asking[job.span(block)], allowed, group, np.nextafter(reach, np.inf))
                parts.append(take(found, found.target >= 0))
        return joined(parts)


def _targets(job: Job, block: int, points: Array, allowed: Mask, group: Indices) -> Side:
    # The searches weigh an edge by its ends' core distances, so an infinite one hides a point.
    return Side(points, np.where(allowed[job.span(block)], 0.0, np.inf), group[job.span(block)])


def _by_kd_trees(job: Job, block: int, asking: Mask, allowed: Mask, group: Indices, limit: float) -> Edges:
    own = job.tree_block(block)
    queries, bound = (
        Side(own.tree.columns, np.zeros(len(asking)), group[job.span(block)]),
        np.where(asking, 0.0, np.inf),
    )
    leaves, limits, found = own.leaf_ranges(), np.full(job.n_points, limit), no_edges(len(asking))
    has_query = np.logical_or.reduceat(asking, leaves[:, 0])
    boxes = job.records.view(partition.OUTLINE, "shapes", "owner")[0]
    for other in [block, *neighbours.others_by_distance(job, block)]:
        if (reaching := has_query & (kdtree.leaf_gaps(own.tree, boxes[other], own.manhattan, limit) < limit)).any():
            index = own if other == block else job.tree_block(other)
            targets = _targets(job, other, index.tree.columns, allowed, group)
            node_core = kd_search.least_core_per_node(index.tree.nodes, targets.core)
            node_group = kd_search.component_per_node(index.tree.nodes, targets.component)
            index.find_outsiders(targets, node_core, node_group, queries, leaves[reaching], bound, limits, found)
    return found._replace(source=np.arange(len(asking), dtype=np.int32) + own.first_id)


def _by_cells(job: Job, block: int, asking: Mask, allowed: Mask, group: Indices, limit: float) -> Edges:
    sources = np.flatnonzero(asking).astype(np.int32) + job.starts[block]
    queries = Side(job.points(block)[asking], np.zeros(len(sources)), group[sources])
    found = Edges(sources, np.full(len(sources), -1, np.int32), np.full(len(sources), limit))
    for other in [block, *neighbours.others_by_distance(job, block)]:
        index = job.cell_block(other)
        lists = index.lightest_edges(_targets(job, other, index.points, allowed, group), queries, found.weight.copy())
        nearer = lists.neighbours[:, 0] >= 0
        found.target[nearer], found.weight[nearer] = lists.neighbours[nearer, 0], lists.distances[nearer, 0]
    return found


@dataclass(frozen=True)
class _TreePoints:
    """A PointSource of a tree's working coordinates, by position."""

    job: Job
    dtype: np.dtype[Any]
    chunk_rows: int = 1
    chunk_bytes: int = 0
    columns: None = None
    index: None = None
    row_order: None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.job.n_points, self.job.dimensions

    def read(self, start: int, stop: int) -> Array:
        points, starts = np.empty((stop - start, self.job.dimensions), self.dtype), self.job.starts
        for block in self.job.blocks:
            first, last = max(start, starts[block]), min(stop, starts[block + 1])
            if first < last:
                held = self.job.points(block)
                points[first - start : last - start] = held[first - starts[block] : last - starts[block]]
        return points


@contextmanager
def find_neighbourhoods(tree: Tree, n_neighbours: int, room: Room) -> Iterator[Neighbourhoods]:
    """Search by the tree's own method, on its cluster if it has one. Longer lists may need smaller blocks."""
    client = tree.runner().client
    geometry = Geometry("manhattan" if tree.job.geometry.manhattan else "euclidean")
    settings = replace(tree.settings, min_points=n_neighbours + 1, metric=geometry.metric)
    source = _TreePoints(tree.job, tree.job.points(0).dtype)
    resources = measure(client, room.get("memory_limit"))
    plan = make_plan(source, settings, resources, room.get("block_size"))
    with ExitStack() as stack:
        scratch = Scratch.inside(room.get("scratch"))
        stack.callback(scratch.remove)
        records = workspace.open_records(plan, source, client, scratch.fresh)
        job = Job(records, settings, geometry, source.shape[1], plan.kd_tree, plan.list_width, resources.threads)
        with workspace.runner_for(plan, client) as runner:
            scanned = scan(source, settings, plan.layout, runner)
            # The points are scaled already, and must stay so for distances to equal the tree's to the last bit.
            scanned = replace(scanned, geometry=geometry, sample=scanned.geometry.unscaled(scanned.sample))
            job = partition.partition(job, source, scanned, plan.layout, runner)
            if job.approximate:
                job, _ = audit.audited_neighbours(job, runner)
            else:
                neighbours.find_neighbours(job, runner)
        yield Neighbourhoods(job, np.concatenate([tree.rows_by_position[job.rows(block)] for block in job.blocks]))
