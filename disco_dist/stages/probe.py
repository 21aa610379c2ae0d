"""Exact searches from a few points, in one pass over the blocks. For the approximate method."""

import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.edges import Edges, joined, take
from disco_dist.kernels.indexes import Lists
from disco_dist.kernels.kd_search import Side
from disco_dist.stages.job import Job
from disco_dist.stages.rounds import TITLE, Round
from disco_dist.storage.records import WORK

PROBES = f"{WORK}/probes"
BATCH_BYTES = 16 << 20
INLINE_BYTES = 256 << 10


@dataclass(frozen=True)
class _Batch:
    """Queries reach the tasks through the store, unless the store is finished and so read-only."""

    fields: tuple[str, ...]
    record: str = ""
    arrays: tuple[Array, ...] = ()

    def load(self, job: Job) -> tuple[Array, ...]:
        return job.records.read(self.record, *self.fields) if self.record else self.arrays


def gather(
    job: Job, runner: Runner, title: str, read: Callable[[Job, int], tuple[Array, ...]], positions: Array
) -> list[Array]:
    """The entries at these positions of the per-point arrays that `read` gives for a block."""
    block = job.block_of(positions)
    order = np.argsort(block, kind="stable")
    asked = [(own, positions[block == own] - job.starts[own]) for own in np.unique(block).tolist()]
    parts = runner.map(title, _gather, (job, read), asked)
    return [np.concatenate(field)[np.argsort(order)] for field in zip(*parts, strict=True)]


def _gather(shared: tuple[Job, Any], asked: tuple[int, Array]) -> list[Array]:
    job, read = shared
    return [array[asked[1]] for array in read(job, asked[0])]


def _points_and_cores(job: Job, block: int) -> tuple[Array, ...]:
    return job.points(block), job.core(block)


def _batches(
    job: Job, runner: Runner, title: str, positions: Array, writable: bool, **extras: Array
) -> Iterator[tuple[slice, _Batch]]:
    size = max(16, (BATCH_BYTES if writable else INLINE_BYTES) // (8 * job.dimensions))
    for part in threads.slices(len(positions), size):
        points, core = gather(job, runner, title, _points_and_cores, positions[part])
        arrays = {"points": points, "core": core} | {name: values[part] for name, values in extras.items()}
        if writable:
            job.records.write(record := f"{PROBES}/{uuid.uuid4().hex}", arrays)
            yield part, _Batch(tuple(arrays), record=record)
            job.records.remove(PROBES)
        else:
            yield part, _Batch(tuple(arrays), arrays=tuple(arrays.values()))


def exact_distances(
    job: Job, runner: Runner, title: str, positions: Array, limits: Floats, count: int, *, writable: bool
) -> Floats:
    """Each point's `count` least reduced distances, given a limit that the last is known not to exceed."""
    least = np.empty((len(positions), count))
    for part, batch in _batches(job, runner, title, positions, writable, limits=limits):
        found = runner.map(title, _nearest_in_block, (job, batch, count), job.blocks)
        least[part] = np.repeat(limits[part, None], count, axis=1)
        while found:
            least[part] = np.sort(np.hstack([least[part], found.pop()]), axis=1)[:, :count]
    return least


def _nearest_in_block(shared: tuple[Job, _Batch, int], block: int) -> Floats:
    job, batch, count = shared
    points, _, limits = batch.load(job)
    lists = Lists.empty(len(points), count)
    lists.distances[:] = limits[:, None]
    job.cell_block(block).improve_neighbours(points, lists)
    return lists.distances


def lightest_edges(
    round_: Round, runner: Runner, positions: Indices, component: Indices, limits: Floats, *, inside: bool
) -> Edges:
    """Per point, its lightest edge under its limit out of the given component, or into it. Target -1 if none."""
    job, parts = round_.job, []
    for part, batch in _batches(job, runner, TITLE, positions, True, component=component, limits=limits):
        best = Edges(positions[part], np.full(part.stop - part.start, -1, np.int32), limits[part].copy())
        for found in runner.map(TITLE, _lightest_in_block, (round_, batch, inside), job.blocks):
            lighter = found.weight < best.weight[found.source]
            places, targets, weights = take(found, lighter)
            best.target[places], best.weight[places] = targets, weights
        parts.append(best)
    return joined(parts)


def _lightest_in_block(shared: tuple[Round, _Batch, bool], block: int) -> Edges:
    round_, batch, inside = shared
    job = round_.job
    points, core, component, limits = batch.load(job)
    own_components = round_.components(block)
    asking = np.flatnonzero(np.isin(component, own_components) if inside else limits > 0).astype(np.int32)
    if not len(asking):
        return joined([])
    target = job.cell_block(block)
    queries = Side(points[asking], core[asking], component[asking])
    lists = target.lightest_edges(Side(target.points, job.core(block), own_components), queries, limits[asking], inside)
    return take(Edges(asking, lists.neighbours[:, 0], lists.distances[:, 0]), lists.neighbours[:, 0] >= 0)
