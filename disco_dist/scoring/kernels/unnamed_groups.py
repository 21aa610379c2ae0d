"""Groups in the dendrogram that a labelling does not name: the halves of a cluster, and dense noise."""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.dendrogram.kernels.merges import Dendrogram
from disco_dist.kernels.codes import NOISE
from disco_dist.kernels.jit import kernel
from disco_dist.scoring.kernels.cluster_distances import common_ancestor

SMALLEST_GROUP, NOISE_SHARE, LEAST_GAP = 20, 0.9, 2


@kernel
def top_splits(tree: Dendrogram, head: Indices, members: Indices, starts: Array) -> tuple[Floats, Array]:
    """Per cluster, the height of the merge that joins all its members, and the place among them at which they part.

    `members` and `starts` are those of `members_by_cluster`. A cluster of one has the height 0.
    """
    heights, places = np.zeros(len(starts) - 1), starts[1:].copy()
    for cluster in range(len(heights)):
        low, high = starts[cluster], starts[cluster + 1] - 1
        if low < high:
            first = tree.row_slot[members[low]] >> 1
            top = common_ancestor(head, tree.merge_slot, first, tree.row_slot[members[high]] >> 1)
            while high - low > 1:  # in leaf order, the members on the first one's side come first
                middle = (low + high) // 2
                is_across = common_ancestor(head, tree.merge_slot, first, tree.row_slot[members[middle]] >> 1) == top
                low, high = (low, middle) if is_across else (middle, high)
            heights[cluster], places[cluster] = tree.height[top], high
    return heights, places


@kernel
def group_per_merge(tree: Dendrogram, codes: Indices, bar: float) -> Indices:
    """The top merge of the group that holds each merge, or -1.

    A group is a subtree of mostly noise, whose points join it at a mean height within the noise bar, and which is
    several times that height from the rest.
    """
    count = len(tree.height)
    size, noise, heights = np.zeros(count, np.int32), np.zeros(count, np.int32), np.zeros(count)
    for row in tree.order[: 2 * count]:
        merge = tree.row_slot[row] >> 1
        size[merge] += 1
        noise[merge] += codes[row] == NOISE
        heights[merge] += tree.height[merge]
    for merge in range(count - 1, 0, -1):
        parent = tree.merge_slot[merge] >> 1
        size[parent] += size[merge]
        noise[parent] += noise[merge]
        heights[parent] += heights[merge]
    group = noise  # each count is read before its place is taken
    for merge in range(count):
        parent, mean = tree.merge_slot[merge] >> 1, heights[merge] / size[merge]
        is_noise = noise[merge] >= max(SMALLEST_GROUP, NOISE_SHARE * size[merge])
        if parent < 0 or group[parent] >= 0:
            group[merge] = -1 if parent < 0 else group[parent]
        else:
            group[merge] = merge if is_noise and mean <= bar and LEAST_GAP * mean < tree.height[parent] else -1
    return group
