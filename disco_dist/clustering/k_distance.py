"""The k-distance plot, whose knee is the classic choice of DBSCAN's eps."""

from typing import TYPE_CHECKING

import numpy as np

from disco_dist.clustering.checks import check_tree
from disco_dist.tree import Tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED_POINTS = 2000


def plot_k_distance(tree: Tree, ax: "Axes | None" = None) -> "Axes":
    """Plot the sorted core distances. The curve reaches a height eps at the share of points that are core there.

    Draws on `ax`, or on a new figure, and returns the axes.
    """
    check_tree(tree)
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots()[1]
    ascending = np.sort(tree.core_distances)[: tree.blocks.n_points]  # omitted rows are NaN, and sort last
    ranks = np.linspace(0, len(ascending) - 1, min(len(ascending), PLOTTED_POINTS)).round().astype(int)
    ax.plot(100 * (ranks + 1) / len(ascending), ascending[ranks])
    ax.set_xlabel("Points within this core distance (%)")
    ax.set_ylabel(f"Core distance (min_points = {tree.settings.min_points})")
    if ascending[0] > 0:  # far outliers would flatten the knee on a linear scale
        ax.set_yscale("log")
    return ax
