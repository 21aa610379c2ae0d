"""DBSCAN at any eps: a cut of the tree gives the core points, and the neighbour lists the border points."""

from typing import TYPE_CHECKING

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.clustering.checks import check_tree, real_number
from disco_dist.kernels import cuts
from disco_dist.kernels.cuts import BorderLinks
from disco_dist.stages.job import Job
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
    roles[labels == cuts.NOISE] = ROLES.index("noise")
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
        parts = runner.map("Border points", _block_links, tree.job, tree.job.blocks)
    return BorderLinks(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def _block_links(job: Job, block: int) -> BorderLinks:
    # A point that is not core has fewer than min_points within eps, so its list holds them all.
    lists, width = job.lists(block), job.settings.min_points - 1
    neighbours = lists.neighbours[:, :width]
    rows, core = np.empty(neighbours.shape, np.int32), np.empty(neighbours.shape)
    owner: Array = job.block_of(neighbours)
    for other in np.flatnonzero(np.bincount(owner.ravel())).tolist():
        there = owner == other
        places = neighbours[there] - job.starts[other]
        rows[there], core[there] = job.rows(other)[places], job.core(other)[places]
    links = cuts.border_links(
        job.rows(block), job.core(block), np.ascontiguousarray(lists.distances[:, :width]), rows, core
    )
    return links._replace(eps=job.geometry.to_distance(links.eps))
