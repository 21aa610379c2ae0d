"""The real alternatives among the candidates, from coarse to fine, and how they nest."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from disco_dist.arrays import Array
from disco_dist.kernels.codes import NOISE


def nesting(layers: Mapping[int, Array]) -> dict[str, Array]:
    """A row per cluster of each layer, which is given by its rank: where most of its points lie in the layer before."""
    parts = []
    for number, (rank, (coarser, labels)) in enumerate(zip(layers, _with_coarser(list(layers.values())), strict=True)):
        is_clustered, width = labels >= 0, int(coarser.max()) + 2
        pairs = labels[is_clustered].astype(np.int64) * width + coarser[is_clustered] + 1
        pairs, counts = np.unique(pairs, return_counts=True)
        cluster, parent = np.divmod(pairs, width)
        sizes, order = np.bincount(cluster, counts).astype(np.int64), np.lexsort((-counts, cluster))
        most = order[np.searchsorted(cluster, np.arange(len(sizes)))]
        constant = [np.full(len(sizes), value) for value in (number, rank)]
        parts.append([*constant, cluster[most], sizes, parent[most] - 1, counts[most] / sizes])
    names = "layer", "rank", "cluster", "size", "parent", "share_in_parent"
    return dict(zip(names, map(np.concatenate, zip(*parts, strict=True)), strict=True))


def _with_coarser(layers: Sequence[Array]) -> list[tuple[Array, Array]]:
    return list(pairwise([np.full(len(layers[0]), NOISE, np.int8), *layers]))
