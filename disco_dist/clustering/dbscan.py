"""DBSCAN at any eps: a cut of the tree gives the core points, and the neighbour lists the border points."""

import math
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np

from disco_dist.arrays import Indices, end_to_end
from disco_dist.blocks import Blocks
from disco_dist.clustering.clusterer import Candidate, Clusterer, Hierarchy, Sweep, call_with_metric, check_tree
from disco_dist.clustering.kernels import cuts
from disco_dist.clustering.kernels.cuts import BorderLinks
from disco_dist.kernels.codes import NOISE
from disco_dist.lazy import pd, pyplot
from disco_dist.metrics import Metric
from disco_dist.options import Option
from disco_dist.tree import Tree

EPS = Option(None, "DBSCAN's radii", float, limits=(0, math.inf), grid="0.1,0.2")
CORE_SHARES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99, 0.995, 1.0)
LARGEST_SPLITS = 12
ROLES = ("core", "border", "noise")
PLOTTED_POINTS = 2000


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
    eps = EPS.checked_value("eps", eps)
    return labels_at(tree, find_border_links(tree), eps)


def dbscan_roles(tree: Tree, eps: float) -> "pd.Categorical[str]":
    """Per input row, whether it is a "core", "border" or "noise" point at `eps`. Missing for an omitted row."""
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
    return BorderLinks(*end_to_end(parts))


def _block_links(blocks: Blocks, block: int) -> BorderLinks:
    # A point that is not core has fewer than min_points within eps, so its list holds them all.
    lists, width = blocks.lists(block), blocks.settings.min_points - 1
    neighbours = lists.neighbours[:, :width]
    rows, core = np.empty(neighbours.shape, np.int32), np.empty(neighbours.shape)
    for other, there, places in blocks.by_block(neighbours):
        rows[there], core[there] = blocks.rows(other)[places], blocks.core(other)[places]
    links = cuts.border_links(
        blocks.rows(block), blocks.core(block), np.ascontiguousarray(lists.distances[:, :width]), rows, core
    )
    return links._replace(eps=blocks.metric.to_distance(links.eps))


def plot_k_distance(tree: Tree, ax: Any = None) -> Any:
    """Plot the sorted core distances. The curve reaches a height eps at the share of points that are core there.

    Draws on `ax`, or on a new figure, and returns the axes.
    """
    check_tree(tree)
    ax = ax or pyplot.subplots()[1]
    ascending = np.sort(tree.core_distances)[: tree.blocks.n_points]  # omitted rows are NaN, and sort last
    ranks = np.linspace(0, len(ascending) - 1, min(len(ascending), PLOTTED_POINTS)).round().astype(int)
    ax.plot(100 * (ranks + 1) / len(ascending), ascending[ranks])
    ax.set_xlabel("Points within this core distance (%)")
    ax.set_ylabel(f"Core distance (min_points = {tree.settings.min_points})")
    if ascending[0] > 0:  # far outliers would flatten the knee on a linear scale
        ax.set_yscale("log")
    return ax


def _eps_grid(tree: Tree, hierarchy: Hierarchy) -> list[float]:
    """Radii that make given shares of the points core, and those just short of joining the largest groups."""
    heights = hierarchy.dendrogram.height
    radii = np.nanquantile(tree.core_distances, CORE_SHARES, method="higher").tolist()
    steps = np.unique(np.concatenate([[0.0], heights, radii]))
    splits = np.argsort(-hierarchy.sizes.smaller, kind="stable")[:LARGEST_SPLITS]
    below_splits = np.searchsorted(steps, heights[splits]) - 1
    places = np.unique(np.concatenate([np.searchsorted(steps, radii), np.maximum(below_splits, 0)]))
    steps = np.append(steps, 2 * steps[-1] or 1.0)
    return [_short_number_between(steps[place], steps[place + 1]) for place in places]


def _short_number_between(low: float, high: float) -> float:
    """A number of few digits, clear of both ends, where another library's rounding could change the clusters."""
    margin = (high - low) / 10
    for digits in range(2, 17):
        number = float(Context(digits, ROUND_CEILING).create_decimal(low + margin))
        if low <= number < high - margin:
            return number
    return float(low)


def _sweep(sweep: Sweep) -> None:
    def enter(shared: tuple[Tree, BorderLinks], eps: float) -> None:
        sweep.enter(Candidate("dbscan", {"eps": eps}, "eps"), labels_at(*shared, eps), shared[:1])

    for tree in sweep.trees:
        radii = sweep.options["eps"] or _eps_grid(tree, sweep.hierarchy(tree))
        sweep.runner.map("DBSCAN candidates", enter, (tree, find_border_links(tree)), radii)


def sklearn_call(candidate: Candidate, min_points: int, metric: Metric, points: str) -> str:
    given = {"eps": 0.0, "min_samples": min_points, **candidate.parameters, **candidate.in_sklearn}
    eps = given["eps"] / metric.in_sklearn(points)[2] or 1e-300  # scikit-learn refuses 0
    return call_with_metric("DBSCAN", f"eps={eps!r}, min_samples={given['min_samples']}", metric, points)


CLUSTERER = Clusterer("dbscan", {"eps": EPS}, _sweep, sklearn_call, swept="eps")
