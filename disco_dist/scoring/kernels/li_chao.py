"""The lowest of many lines in the merge height, each offered to a run of merges (a Li Chao tree)."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels.jit import inlined, kernel

BUCKET = 64  # runs this short are cheaper to update than to defer
COARSE = 16  # buckets under a node that has seen enough lines to beat nearly every new one
BASE, SLOPE, OWNER, HIGHEST, MIDDLE, LOWEST = range(6)


class Offers(NamedTuple):
    """Per side and merge: the least mean distance from the points there to another cluster, and that cluster."""

    distance: Floats  # (2, merges)
    cluster: Indices  # (2, merges)


@kernel
def empty_lines(height: Floats) -> Floats:
    """A binary heap of lines over buckets of merges: node 1 covers them all.

    A node carries the three heights at which lines are compared, since looking them up would miss the cache.
    """
    buckets = 1
    while buckets * BUCKET < len(height):
        buckets *= 2
    lines = np.zeros((2 * buckets, 6))
    lines[:, BASE] = np.inf
    level, span = 1, buckets * BUCKET
    while level < len(lines):
        for place in range(len(height) // span):
            node, start = level + place, place * span
            lines[node, HIGHEST], lines[node, LOWEST] = height[start], height[start + span - 1]
            lines[node, MIDDLE] = height[start + span // 2]
        level, span = 2 * level, span // 2
    return lines


@inlined
def _apply(
    height: Floats, distance: Floats, cluster: Indices, start: int, stop: int, base: float, slope: float, owner: float
) -> None:
    wins = 0
    for merge in range(np.uint64(start), np.uint64(stop)):
        wins += base + slope * height[merge] < distance[merge]
    for merge in range(np.uint64(start), np.uint64(stop if wins else start)):
        offer = base + slope * height[merge]
        lower = offer < distance[merge]
        cluster[merge] = np.int32(owner) if lower else cluster[merge]
        distance[merge] = offer if lower else distance[merge]


@inlined
def offer_to_run(
    lines: Floats,
    height: Floats,
    distance: Floats,
    cluster: Indices,
    start: int,
    stop: int,
    base: float,
    slope: float,
    owner: float,
) -> None:
    """Offer `base + slope * height` to a run of merges whose heights descend."""
    if stop - start > BUCKET:
        coarse = (stop - 1) // (COARSE * BUCKET)
        # That node's line was offered to all its merges. With too few buckets it is node 0, which has none.
        if not _wins_somewhere(lines, np.uint64(len(lines) // (2 * COARSE) + coarse), base, slope):
            stop = max(start, coarse * COARSE * BUCKET)
    first, last = -(-start // BUCKET), stop // BUCKET
    if first >= last:
        _apply(height, distance, cluster, start, stop, base, slope, owner)
        return
    _apply(height, distance, cluster, start, first * BUCKET, base, slope, owner)
    _apply(height, distance, cluster, last * BUCKET, stop, base, slope, owner)
    first, last = first + len(lines) // 2, last + len(lines) // 2
    while first < last:
        if first & 1 and _wins_somewhere(lines, np.uint64(first), base, slope):  # most lines lose everywhere
            _insert(lines, height, distance, cluster, first, base, slope, owner)
        if last & 1 and _wins_somewhere(lines, np.uint64(last - 1), base, slope):
            _insert(lines, height, distance, cluster, last - 1, base, slope, owner)
        first, last = (first + 1) >> 1, last >> 1


@inlined
def _wins_at(lines: Floats, node: int | np.uint64, where: int, base: float, slope: float) -> bool:
    return bool(base + slope * lines[node, where] < lines[node, BASE] + lines[node, SLOPE] * lines[node, where])


@inlined
def _wins_somewhere(lines: Floats, node: int | np.uint64, base: float, slope: float) -> bool:
    return _wins_at(lines, node, HIGHEST, base, slope) | _wins_at(lines, node, LOWEST, base, slope)


@inlined
def _insert(
    lines: Floats,
    height: Floats,
    distance: Floats,
    cluster: Indices,
    node: int,
    base: float,
    slope: float,
    owner: float,
) -> None:
    """The node keeps the line that wins in its middle. Two lines cross once, so the other wins in one half at most."""
    while True:
        if _wins_at(lines, node, MIDDLE, base, slope):
            lines[node, BASE], base = base, lines[node, BASE]
            lines[node, SLOPE], slope = slope, lines[node, SLOPE]
            lines[node, OWNER], owner = owner, lines[node, OWNER]
        if not _wins_somewhere(lines, node, base, slope):
            return
        if 2 * node >= len(lines):
            start = (node - len(lines) // 2) * BUCKET
            _apply(height, distance, cluster, start, start + BUCKET, base, slope, owner)
            return
        node = 2 * node + (not _wins_at(lines, node, HIGHEST, base, slope))


@kernel
def settle(lines: Floats, height: Floats, distance: Floats, cluster: Indices) -> None:
    """Apply the lines that `offer_to_run` deferred."""
    level, span = 1, len(lines) // 2 * BUCKET
    while level < len(lines):
        for place in range(level):
            base, slope, owner = lines[level + place, : OWNER + 1]
            if base < np.inf:
                _apply(height, distance, cluster, place * span, (place + 1) * span, base, slope, owner)
        level, span = 2 * level, span // 2


@kernel
def keep_lower(offers: Offers, others: Offers) -> None:
    for side in range(2):
        for merge in range(offers.distance.shape[1]):
            lower = others.distance[side, merge] < offers.distance[side, merge]
            offers.cluster[side, merge] += lower * (others.cluster[side, merge] - offers.cluster[side, merge])
            offers.distance[side, merge] = min(offers.distance[side, merge], others.distance[side, merge])


@kernel
def inherit(offers: Offers, merge_slot: Indices) -> None:
    """An offer to a subtree holds for everything under it."""
    distance, cluster = offers
    for merge in range(1, len(merge_slot)):
        side, above = merge_slot[merge] & 1, np.uint32(merge_slot[merge] >> 1)
        offer, owner = distance[side, above], cluster[side, above]
        for below in range(2):
            lower = offer < distance[below, merge]
            cluster[below, merge] = owner if lower else cluster[below, merge]
            distance[below, merge] = offer if lower else distance[below, merge]
