"""Exact searches from a few points, in one pass over the blocks. For the approximate method."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.building.blocks import Blocks
from disco_dist.building.rounds import TITLE, Round
from disco_dist.building.search.cells import CellSearch
from disco_dist.building.search.interface import Search
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.lists import Lists, Side
from disco_dist.kernels.tree.edges import Edges, joined, take
from disco_dist.storage.records import WORK

QUERIES = f"{WORK}/queries"
BATCH_BYTES = 16 << 20
INLINE_BYTES = 256 << 10


@dataclass(frozen=True)
class _Batch:
    """Queries reach the tasks through the store, unless the store is finished and so read-only."""

    fields: tuple[str, ...]
    record: str = ""
    arrays: tuple[Array, ...] = ()

    def load(self, blocks: Blocks) -> tuple[Array, ...]:
        return blocks.records.read(self.record, *self.fields) if self.record else self.arrays


def _batches(
    blocks: Blocks, runner: Runner, title: str, positions: Array, writable: bool, **extras: Array
) -> Iterator[tuple[slice, _Batch]]:
    size = max(16, (BATCH_BYTES if writable else INLINE_BYTES) // (8 * blocks.dimensions))
    for part in threads.slices(len(positions), size):
        points, core = blocks.gather(runner, title, positions[part], Blocks.points, Blocks.core)
        arrays = {"points": points, "core": core} | {name: values[part] for name, values in extras.items()}
        if writable:
            blocks.records.write(record := f"{QUERIES}/{uuid.uuid4().hex}", arrays)
            yield part, _Batch(tuple(arrays), record=record)
            blocks.records.remove(QUERIES)
        else:
            yield part, _Batch(tuple(arrays), arrays=tuple(arrays.values()))


def exact_distances(
    search: Search, runner: Runner, title: str, positions: Array, limits: Floats, count: int, *, writable: bool
) -> Floats:
    """Each point's `count` least reduced distances, given a limit that the last is known not to exceed."""
    blocks = search.blocks
    least = np.empty((len(positions), count))
    for part, batch in _batches(blocks, runner, title, positions, writable, limits=limits):
        found = runner.map(title, _nearest_in_block, (search, batch, count), blocks.numbers)
        least[part] = np.repeat(limits[part, None], count, axis=1)
        while found:
            least[part] = np.sort(np.hstack([least[part], found.pop()]), axis=1)[:, :count]
    return least


def _nearest_in_block(shared: tuple[Search, _Batch, int], block: int) -> Floats:
    search, batch, count = shared
    points, _, limits = batch.load(search.blocks)
    lists = Lists.empty(len(points), count)
    lists.distances[:] = limits[:, None]
    search.nearest_in_block(block, points, lists)
    return lists.distances


def lightest_edges(
    search: CellSearch,
    round_: Round,
    runner: Runner,
    positions: Indices,
    component: Indices,
    limits: Floats,
    *,
    inside: bool,
) -> Edges:
    """Per point, its lightest edge under its limit out of the given component, or into it. Target -1 if none."""
    blocks, parts = search.blocks, []
    for part, batch in _batches(blocks, runner, TITLE, positions, True, component=component, limits=limits):
        best = Edges(positions[part], np.full(part.stop - part.start, -1, np.int32), limits[part].copy())
        for found in runner.map(TITLE, _lightest_in_block, (search, round_, batch, inside), blocks.numbers):
            lighter = found.weight < best.weight[found.source]
            places, targets, weights = take(found, lighter)
            best.target[places], best.weight[places] = targets, weights
        parts.append(best)
    return joined(parts)


def _lightest_in_block(shared: tuple[CellSearch, Round, _Batch, bool], block: int) -> Edges:
    search, round_, batch, inside = shared
    blocks = search.blocks
    points, core, component, limits = batch.load(blocks)
    own_components = round_.components(block)
    asking = np.flatnonzero(np.isin(component, own_components) if inside else limits > 0).astype(np.int32)
    if not len(asking):
        return joined([])
    target = search.index(block)
    queries = Side(points[asking], core[asking], component[asking])
    lists = target.lightest_edges(
        Side(target.points, blocks.core(block), own_components), queries, limits[asking], inside
    )
    return take(Edges(asking, lists.neighbours[:, 0], lists.distances[:, 0]), lists.neighbours[:, 0] >= 0)
