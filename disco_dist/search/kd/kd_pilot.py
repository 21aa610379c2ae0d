"""Whether k-d trees suit the data, in the dimensions where its shape does not tell."""

import numpy as np

from disco_dist.arrays import Floats
from disco_dist.inputs import PointSource
from disco_dist.kernels.lists import Lists
from disco_dist.kernels.norms import Norm
from disco_dist.search.kd.kd_search import TreeBlock
from disco_dist.search.kd.kernels import kdtree
from disco_dist.space.space import Space

KD_TREE_DIMENSIONS = 10  # above this, a k-d tree of one small dense cloud is slower than matrix products
DOUBTFUL_DIMENSIONS, FEWEST_ROWS = range(8, 17), 50_000
QUERIES, NEIGHBOURS = 256, 5
GROWTH = 0.3  # the power of the number of points with which a search meets more leaves
MOST_LEAVES = 150  # per search, beyond which matrix products are faster


def suits_kd_trees(source: PointSource, space: Space) -> bool:
    rows, norm, is_flat = source.shape[0], space.metric.norm, space.dimensions <= KD_TREE_DIMENSIONS
    if space.dimensions not in DOUBTFUL_DIMENSIONS or rows < FEWEST_ROWS or (is_flat and not norm.is_squared):
        return is_flat
    if len(sample := space.sample(source)) < QUERIES:
        return is_flat
    return bool(_leaves_met(sample, norm) * (rows / len(sample)) ** GROWTH <= MOST_LEAVES)


def _leaves_met(sample: Floats, norm: Norm) -> float:
    """The mean number of leaves that a point's ball of neighbours meets."""
    tree = TreeBlock(kdtree.build(sample)[0], 0, norm)
    queries, lists = np.linspace(0, len(sample) - 1, QUERIES).astype(np.int32), Lists.empty(len(sample), NEIGHBOURS)
    tree.improve_neighbours(tree.tree.columns, np.column_stack([queries, queries + 1]), lists)
    boxes = np.repeat(tree.tree.columns.T[queries, None], 2, axis=1)
    radii = lists.distances[queries, -1]
    leaves = [(tree.gaps_to(box, np.inf) < radius).sum() for box, radius in zip(boxes, radii, strict=True)]
    return float(np.mean(leaves))
