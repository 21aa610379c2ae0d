"""Where the members of each cluster first part in the dendrogram."""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.dendrogram.kernels.merges import Dendrogram
from disco_dist.kernels.jit import kernel
from disco_dist.scoring.kernels.cluster_distances import common_ancestor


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
