"""The real alternatives among the candidates, from coarse to fine, and how they nest."""

from collections.abc import Mapping

import numpy as np

from disco_dist.arrays import Array, end_to_end
from disco_dist.kernels.codes import NOISE


def nesting(layers: Mapping[int, Array]) -> dict[str, Array]:
    """A row per cluster of each layer, which is given by its rank: where most of its points lie in the layer before."""
    parts = []
    coarser: Array = np.full(len(next(iter(layers.values()))), NOISE, np.int8)
    for number, (rank, labels) in enumerate(layers.items()):
        is_clustered, width = labels >= 0, int(coarser.max()) + 2
        pairs = labels[is_clustered].astype(np.int64) * width + coarser[is_clustered] + 1
        pairs, counts = np.unique(pairs, return_counts=True)
        cluster, parent = np.divmod(pairs, width)
        firsts = np.unique(cluster, return_index=True)[1]
        sizes, most = np.add.reduceat(counts, firsts), np.lexsort((-counts, cluster))[firsts]
        constant = [np.full(len(sizes), value) for value in (number, rank)]
        parts.append([*constant, cluster[most], sizes, parent[most] - 1, counts[most] / sizes])
        coarser = labels
    names = "layer", "rank", "cluster", "size", "parent", "share_in_parent"
    return dict(zip(names, end_to_end(parts), strict=True))
