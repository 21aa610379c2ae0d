"""Mean density-connectivity distances from each point to its own cluster and to the nearest other one.

The cost is O(n log² n) at worst, whatever the number of clusters. Sums only ever add positive terms, so one
far outlier cannot cancel the rest.
"""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.dendrogram.kernels.merges import Dendrogram
from disco_dist.kernels import threads
from disco_dist.kernels.codes import group_by, look_up
from disco_dist.kernels.jit import inlined, kernel
from disco_dist.kernels.simd import prefetch
from disco_dist.scoring.kernels.li_chao import Offers, empty_lines, inherit, keep_lower, offer_to_run, settle

AHEAD, PATHS_AHEAD = 128, 5
MOST_MERGES_TO_HALVE = 4_000_000  # a second thread needs offers of its own, which larger trees have no room for


class Elsewhere(NamedTuple):
    """Per cluster, its members in other pieces. The hole is the dendrogram's last row and first leaf."""

    members: Array
    in_hole: Array
    to_others: Floats  # the summed distance to those not in the hole, which is the same from any point here

    @classmethod
    def nothing(cls, n_clusters: int) -> Elsewhere:
        return cls(np.zeros(n_clusters, np.int64), np.zeros(n_clusters, np.int64), np.zeros(n_clusters))


def members_by_cluster(order: Indices, codes: Indices, n_clusters: int) -> tuple[Indices, Array]:
    """The clustered rows, by cluster and then in leaf order, and where each cluster starts among them."""
    leaves, sizes = group_by(look_up(codes, order), n_clusters)
    return look_up(order, leaves), np.concatenate([[0], np.cumsum(sizes)])


@kernel
def path_heads(merge_slot: Indices) -> Indices:
    """Per merge, the top of its path through larger children. A leaf is at most log2(n) paths from the root."""
    head = np.empty(len(merge_slot), np.int32)
    current = 0
    for merge in range(len(head)):
        current = merge if merge_slot[merge] & 1 else current
        head[merge] = current
    return head


@inlined
def common_ancestor(head: Indices, merge_slot: Indices, one: int, other: int) -> int:
    while head[np.uint32(one)] != head[np.uint32(other)]:
        one, other = min(one, other), max(one, other)
        other = merge_slot[np.uint32(head[np.uint32(other)])] >> 1
    return min(one, other)


@inlined
def _induce(head: Indices, merge_slot: Indices, slots: Indices, forks: Indices, stack: Indices) -> int:
    """Fill `forks` with the tree that a cluster induces, and return its root.

    Fork i is where members i and i + 1 meet. Its row holds that merge, then its left and right forks.
    """
    depth = 0
    for fork in range(len(slots) - 1):
        merge = common_ancestor(head, merge_slot, slots[fork] >> 1, slots[fork + 1] >> 1)
        below = -1
        while depth and forks[stack[depth - 1], 0] > merge:
            depth -= 1
            below = stack[depth]
        forks[fork, 0], forks[fork, 1], forks[fork, 2] = merge, below, -1
        if depth:
            forks[stack[depth - 1], 2] = fork
        stack[depth] = fork
        depth += 1
    return int(stack[0]) if depth else -1


@inlined
def _fetch_paths(tree: Dendrogram, head: Indices, offers: Offers, rows: Indices, slots: Indices) -> None:
    """Prefetch the paths above many rows in step, so that the cache misses of small clusters overlap."""
    for place in range(len(rows)):
        slots[place] = tree.row_slot[np.uint32(rows[place])]
    for _ in range(PATHS_AHEAD):
        for place in range(len(rows)):
            merge = np.uint32(max(slots[place], 0) >> 1)
            top = np.uint32(head[merge])
            slots[place] = tree.merge_slot[top]
            prefetch(tree.merge_slot, merge)
            prefetch(offers.distance[0], merge)
            for end in (merge, top):
                prefetch(tree.height, end)
                prefetch(offers.distance[1], end)


def mean_distances(tree: Dendrogram, members: Indices, starts: Array, elsewhere: Elsewhere) -> tuple[Floats, Offers]:
    """Per row, the mean distance to the rest of its cluster; per slot, that to the nearest other cluster."""
    head, own_mean = path_heads(tree.merge_slot), np.full(len(tree.row_slot), np.nan)

    def walk(clusters: slice) -> Offers:
        shape = 2, len(tree.height)
        offers = Offers(np.full(shape, np.inf), np.full(shape, -1, np.int32))
        _walk_clusters(tree, head, members, starts, elsewhere, clusters.start, clusters.stop, own_mean, offers)
        return offers

    n_clusters = len(starts) - 1
    halved = threads.allowed() > 1 and len(head) <= MOST_MERGES_TO_HALVE
    offers, *others = threads.each(walk, threads.slices(n_clusters, -(-n_clusters // 2) if halved else n_clusters))
    for other in others:
        keep_lower(offers, other)
    inherit(offers, tree.merge_slot)
    return own_mean, offers


@kernel
def _walk_clusters(
    tree: Dendrogram,
    head: Indices,
    members: Indices,
    starts: Array,
    elsewhere: Elsewhere,
    first_cluster: int,
    stop_cluster: int,
    own_mean: Floats,
    offers: Offers,
) -> None:
    """Walk down the tree that each cluster induces, carrying the sum of distances to its other members."""
    height, merge_slot = tree.height, tree.merge_slot
    to_larger, larger_cluster = offers.distance[0], offers.cluster[0]
    to_smaller, smaller_cluster = offers.distance[1], offers.cluster[1]
    lines = empty_lines(height)
    largest, fetched, coming = 1, 0, np.empty(AHEAD, np.int32)
    for cluster in range(first_cluster, stop_cluster):
        largest = max(largest, starts[cluster + 1] - starts[cluster] + 1)
    all_slots = np.empty(largest, np.int32)
    forks, stack = np.empty((largest, 3), np.int32), np.empty(largest, np.int32)
    # The walk takes the smaller side first, so at most log2(n) others wait.
    waiting, waiting_outside = np.empty((64, 4), np.int64), np.empty(64)
    for cluster in range(first_cluster, stop_cluster):
        rows = members[starts[cluster] : starts[cluster + 1]]
        if starts[cluster] >= fetched and len(head):
            fetched = starts[cluster] + AHEAD
            _fetch_paths(tree, head, offers, members[starts[cluster] : fetched], coming)
        size, in_hole = len(rows) + elsewhere.members[cluster], elsewhere.in_hole[cluster]
        outside = elsewhere.to_others[cluster]  # the sum of distances to the members that are not under this fork
        holes = int(in_hole > 0)  # the hole is one more leaf, which weighs more
        slots, extra = all_slots[: holes + len(rows)], in_hole - holes
        if not len(slots):
            for side in range(2):
                if outside / size < offers.distance[side, 0]:
                    offers.distance[side, 0], offers.cluster[side, 0] = outside / size, cluster
            continue
        slots[0] = tree.row_slot[-1]
        for place, row in enumerate(rows):
            slots[holes + place] = tree.row_slot[np.uint32(row)]
        fork, first, count, top, depth = _induce(head, merge_slot, slots, forks, stack), 0, len(slots), -1, 0
        while True:
            # Whatever hangs off the way up to the fork above holds no member, and meets `count` of them there.
            slot = merge_slot[forks[fork, 0]] if fork >= 0 else slots[first]
            while slot >> 1 != top:
                merge, base, slope = slot >> 1, outside / size, (count + extra * (first == 0)) / size
                if slot & 1 and base + slope * height[merge] < to_larger[merge]:
                    to_larger[merge], larger_cluster[merge] = base + slope * height[merge], cluster
                start, stop = max(head[merge], top + 1), merge + 1 - (slot & 1)
                offer_to_run(lines, height, to_smaller, smaller_cluster, start, stop, base, slope, float(cluster))
                slot = merge_slot[start]
            if fork >= 0:
                top, left_count = forks[fork, 0], fork + 1 - first
                near = (forks[fork, 1], first, left_count)
                far = (forks[fork, 2], fork + 1, count - left_count)
                if near[2] > far[2]:
                    near, far = far, near
                waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3] = far[0], far[1], far[2], top
                waiting_outside[depth] = outside + height[top] * (near[2] + extra * (near[1] == 0))
                depth += 1
                fork, first, count = near
                outside += height[top] * (far[2] + extra * (far[1] == 0))
                continue
            if size > 1 and first >= holes:
                own_mean[rows[first - holes]] = outside / (size - 1)
            if not depth:
                break
            depth -= 1
            fork, first, count, top = waiting[depth, 0], waiting[depth, 1], waiting[depth, 2], waiting[depth, 3]
            outside = waiting_outside[depth]
    settle(lines, height, to_smaller, smaller_cluster)


@kernel
def offer_nearest_noise(tree: Dendrogram, noise_rows: Array, above: float, offers: Offers) -> None:
    """Make the nearest noise point the rival of a lone cluster. One lies `above` from every row."""
    offers.distance[:], offers.cluster[:] = np.inf, -1
    for row in noise_rows:
        slot = tree.row_slot[row]
        while slot >= 0 and offers.distance[1 - (slot & 1), slot >> 1] == np.inf:
            offers.distance[1 - (slot & 1), slot >> 1] = tree.height[slot >> 1]
            slot = tree.merge_slot[slot >> 1]
    for side in range(2 if len(tree.height) else 0):
        offers.distance[side, 0] = min(offers.distance[side, 0], above)
    inherit(offers, tree.merge_slot)
