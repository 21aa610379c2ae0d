"""The lowest of many lines in the merge height, each offered to a run of merges (a Li Chao tree)."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels.jit import inlined, kernel

BUCKET = 32  # runs this short are cheaper to update than to defer
BASE, SLOPE, OWNER = range(3)


class Offers(NamedTuple):
    """Per side and merge: the least mean distance from the points there to another cluster, and that cluster."""

    distance: Floats  # (2, merges)
    cluster: Indices  # (2, merges)


@kernel
def empty_lines(merges: int) -> Floats:
    """A binary heap of lines over buckets of merges: node 1 covers them all."""
    buckets = 1
    while buckets * BUCKET < merges:
        buckets *= 2
    return np.full((2 * buckets, 3), -1.0)


@inlined
def _apply(
    height: Floats, distance: Floats, cluster: Indices, start: int, stop: int, base: float, slope: float, owner: float
) -> None:
    for merge in range(np.uint64(start), np.uint64(stop)):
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
    first, last = -(-start // BUCKET), stop // BUCKET
    if first >= last:
        _apply(height, distance, cluster, start, stop, base, slope, owner)
        return
    _apply(height, distance, cluster, start, first * BUCKET, base, slope, owner)
    _apply(height, distance, cluster, last * BUCKET, stop, base, slope, owner)
    buckets = len(lines) // 2
    while first < last:
        span = first & -first if first else buckets
        while span > last - first:
            span //= 2
        node, low, high = (buckets + first) // span, first * BUCKET, (first + span) * BUCKET
        first += span
        loser_base, loser_slope, loser = base, slope, owner
        while True:
            middle = (low + high) // 2
            kept_base, kept_slope, kept = lines[node, BASE], lines[node, SLOPE], lines[node, OWNER]
            if kept < 0 or loser_base + loser_slope * height[middle] < kept_base + kept_slope * height[middle]:
                kept_base, loser_base = loser_base, kept_base
                kept_slope, loser_slope = loser_slope, kept_slope
                kept, loser = loser, kept
                lines[node, BASE], lines[node, SLOPE], lines[node, OWNER] = kept_base, kept_slope, kept
            if loser < 0:
                break
            # Two lines cross once, so the loser in the middle can win in one half at most.
            if loser_base + loser_slope * height[low] < kept_base + kept_slope * height[low]:
                node, high = 2 * node, middle
            elif loser_base + loser_slope * height[high - 1] < kept_base + kept_slope * height[high - 1]:
                node, low = 2 * node + 1, middle
            else:
                break
            if node >= len(lines):
                _apply(height, distance, cluster, low, high, loser_base, loser_slope, loser)
                break


@kernel
def settle(lines: Floats, height: Floats, distance: Floats, cluster: Indices) -> None:
    """Apply the lines that `offer_to_run` deferred."""
    level, span = 1, len(lines) // 2 * BUCKET
    while level < len(lines):
        for place in range(level):
            base, slope, owner = lines[level + place]
            if owner >= 0:
                _apply(height, distance, cluster, place * span, (place + 1) * span, base, slope, owner)
        level, span = 2 * level, span // 2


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
