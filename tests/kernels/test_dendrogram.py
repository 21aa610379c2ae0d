import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import cdist, squareform

from disco_dist.api import build_tree
from disco_dist.clustering.kernels.condensing import untied
from disco_dist.kernels.edges import OPEN, SEALED, SURE, contract
from tests.support.cases import KINDS, awkward_points


def meeting_heights(tree):
    """Also checks the numbering: parents first, the larger child next, and leaves in the order of the slots."""
    under = {slot: [row] for row, slot in enumerate(tree.row_slot)}
    heights = np.zeros((len(under), len(under)))
    for merge in reversed(range(len(tree.height))):
        larger, smaller = under.pop(2 * merge), under.pop(2 * merge + 1)
        assert len(larger) >= len(smaller)
        assert len(larger) == 1 or tree.merge_slot[merge + 1] == 2 * merge
        heights[np.ix_(larger, smaller)] = tree.height[merge]
        under[tree.merge_slot[merge]] = larger + smaller
    assert under == {-1: tree.order.tolist()}
    return heights + heights.T


@pytest.mark.parametrize("blocks", [1, 2, 7])
@pytest.mark.parametrize("dimensions", [2, 12])
@pytest.mark.parametrize("kind", KINDS)
def test_subtrees_are_grafted_into_the_single_linkage_dendrogram(kind, dimensions, blocks):
    points = awkward_points(np.random.default_rng(blocks), kind, 500, dimensions)
    distances = cdist(points, points)
    core = np.sort(distances, axis=1)[:, 3]
    reach = squareform(np.maximum(distances, np.maximum.outer(core, core)), checks=False)
    tree = build_tree(points, 4, block_size=-(-500 // blocks))
    expected = squareform(cophenet(linkage(reach, "single")))
    np.testing.assert_allclose(meeting_heights(tree.dendrogram), expected, rtol=1e-12)
    np.testing.assert_array_equal(meeting_heights(untied(tree.dendrogram)), meeting_heights(tree.dendrogram))


def test_the_worked_example_of_the_docs():
    """The points 0, 6, 7 and 10, in a block whose neighbours begin at -2 and at 12."""
    one, other, weight = np.int32([1, 2, 0]), np.int32([2, 3, 1]), np.array([1.0, 3, 6])
    fate, fragment, floor = contract(one, other, weight, np.array([2.0, 6, 5, 2]))
    assert (fate.tolist(), fragment.tolist(), floor.tolist()) == ([SEALED, SURE, OPEN], [0, 1, 1, 1], [2, 2])
