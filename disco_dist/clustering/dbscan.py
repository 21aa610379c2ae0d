"""DBSCAN at any eps: a cut of the tree gives the core points, and the neighbour lists the border points."""

from typing import TYPE_CHECKING

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.building.blocks import Blocks
from disco_dist.clustering.checks import check_tree
from disco_dist.kernels.clustering import cuts
from disco_dist.kernels.clustering.cuts import BorderLinks
from disco_dist.kernels.codes import NOISE
from disco_dist.settings import real_number
from disco_dist.tree import Tree

if TYPE_CHECKING:
    import pandas as pd

ROLES = ("core", "border", "noise")


def dbscan(tree: Tree, eps: float) -> Indices:
    """DBSCAN with `min_samples` equal to the tree's `min_points`.

    A border point joins its nearest core point, or of several the one in the lowest row.

    Parameters
    ----------
    tree : Tree
        From `build_tree` or `open_tree`.
    eps : float
        The radius of a neighbourhood, inclusive, in the units of the tree's metric.

    Returns
    -------
    ndarray of int32
        Per input row: a cluster from 0, -1 for noise, or -2 for an omitted row.
    """
    check_tree(tree)
    eps = real_number("eps", eps, 0)
    return labels_at(tree, find_border_links(tree), eps)


def dbscan_roles(tree: Tree, eps: float) -> "pd.Categorical[str]":
    """Per input row, whether it is a "core", "border" or "noise" point at `eps`. Missing for an omitted row."""
    import pandas as pd

    labels = dbscan(tree, eps)
    roles = np.full(len(labels), -1, np.int8)
    roles[labels == NOISE] = ROLES.index("noise")
    roles[labels >= 0] = ROLES.index("border")
    roles[tree.core_distances <= eps] = ROLES.index("core")
    return pd.Categorical.from_codes(roles, categories=pd.Index(ROLES))


def labels_at(tree: Tree, links: BorderLinks, eps: float) -> Indices:
    labels = cuts.cut(tree.dendrogram, tree.core_distances, eps)
    cuts.attach_borders(labels, links, eps)
    cuts.number_by_first_row(labels)
    return labels


def find_border_links(tree: Tree) -> BorderLinks:
    """One pass over the neighbour lists, which then serves every eps."""
    with tree.runner() as runner:
        parts = runner.map("Border points", _block_links, tree.blocks, tree.blocks.numbers)
    return BorderLinks(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def _block_links(blocks: Blocks, block: int) -> BorderLinks:
    # A point that is not core has fewer than min_points within eps, so its list holds them all.
    lists, width = blocks.lists(block), blocks.settings.min_points - 1
    neighbours = lists.neighbours[:, :width]
    rows, core = np.empty(neighbours.shape, np.int32), np.empty(neighbours.shape)
    owner: Array = blocks.block_of(neighbours)
    for other in np.flatnonzero(np.bincount(owner.ravel())).tolist():
        there = owner == other
        places = neighbours[there] - blocks.starts[other]
        rows[there], core[there] = blocks.rows(other)[places], blocks.core(other)[places]
    links = cuts.border_links(
        blocks.rows(block), blocks.core(block), np.ascontiguousarray(lists.distances[:, :width]), rows, core
    )
    return links._replace(eps=blocks.geometry.to_distance(links.eps))
