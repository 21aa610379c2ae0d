"""HDBSCAN for any `min_cluster_size`: the tree is its hierarchy, so only condensing and selection remain."""

from typing import TYPE_CHECKING

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.clustering.checks import check_tree
from disco_dist.errors import InputError
from disco_dist.kernels.clustering import condensing, cuts
from disco_dist.kernels.codes import NOISE, OMITTED
from disco_dist.kernels.tree import ties
from disco_dist.settings import whole_number
from disco_dist.tree import Tree

if TYPE_CHECKING:
    import pandas as pd

SELECTIONS = ("eom", "leaf")


def hdbscan(tree: Tree, min_cluster_size: int = 5, *, selection: str = "eom") -> Indices:
    """HDBSCAN with scikit-learn's `min_samples` equal to the tree's `min_points`.

    Parameters
    ----------
    tree : Tree
        From `build_tree` or `open_tree`.
    min_cluster_size : int, default 5
        Smaller groups count as points that leave a cluster.
    selection : {"eom", "leaf"}
        The clusters with the most excess of mass, or the leaves of the condensed tree. Neither selects the root.

    Returns
    -------
    ndarray of int32
        Per input row: a cluster from 0, -1 for noise, or -2 for an omitted row.
    """
    return condensed_tree(tree, min_cluster_size).labels(selection)


def condensed_tree(tree: Tree, min_cluster_size: int = 5) -> "CondensedTree":
    """HDBSCAN's hierarchy of the clusters with at least `min_cluster_size` points."""
    check_tree(tree)
    min_cluster_size = check_min_cluster_size(min_cluster_size)
    return CondensedTree(Hierarchy(tree), min_cluster_size)


def check_min_cluster_size(size: object) -> int:
    return whole_number("min_cluster_size", size, 2, 2**31 - 1)


def check_selection(selection: str) -> str:
    if selection not in SELECTIONS:
        raise InputError(f"selection is {selection!r}; it must be one of {', '.join(SELECTIONS)}.")
    return selection


class Hierarchy:
    """What the condensed trees of all sizes share. HDBSCAN, unlike DISCO, depends on the order of tied merges."""

    def __init__(self, tree: Tree) -> None:
        self.dendrogram = ties.untied(tree.dendrogram)
        self.sizes = cuts.merge_sizes(self.dendrogram)
        self.omitted = np.isnan(tree.core_distances)


class CondensedTree:
    """From `condensed_tree`. Densities are lambda = 1 / distance, and infinite among duplicates."""

    def __init__(self, hierarchy: Hierarchy, min_cluster_size: int) -> None:
        self._hierarchy = hierarchy
        self._nodes = condensing.condense(hierarchy.dendrogram, hierarchy.sizes, min_cluster_size)

    def labels(self, selection: str = "eom") -> Indices:
        """The labels that `hdbscan` returns."""
        return self._select(selection)[0]

    def nodes(self, selection: str = "eom") -> "pd.DataFrame":
        """A row per node, the root first: parent, size, birth, peak, stability, persistence and label.

        `stability` is the excess of mass. `persistence` is its share of `size * peak`, from 0 to 1, and 1 where
        the peak is infinite. `label` is the cluster that a selected node became, and -1 for the other nodes.
        """
        import pandas as pd

        nodes, label_of_node = self._nodes, self._select(selection)[1]
        labels = np.full(len(nodes.parent), NOISE, np.int32)
        labels[: len(label_of_node)] = label_of_node
        columns = {name: getattr(nodes, name) for name in ("parent", "size", "birth", "peak", "stability")}
        persistence = _ratio(nodes.stability / nodes.size, nodes.peak)
        return pd.DataFrame(columns | {"persistence": persistence, "label": labels}).rename_axis("node")

    def points(self) -> "pd.DataFrame":
        """A row per input row: the last `node` that holds it, and the `density` at which it leaves that node."""
        import pandas as pd

        return pd.DataFrame({"node": self._last_nodes(), "density": self._densities()})

    def outlier_scores(self) -> Floats:
        """GLOSH per input row: 0 at the peak of its last node, towards 1 far below it, NaN if omitted."""
        nodes = self._last_nodes()
        return np.where(nodes >= 0, 1 - _ratio(self._densities(), self._nodes.peak[np.maximum(nodes, 0)]), np.nan)

    def _select(self, selection: str) -> tuple[Indices, Indices]:
        parent = self._nodes.parent
        if check_selection(selection) == "eom":
            marked = condensing.stable_nodes(parent, self._nodes.stability)
        else:
            marked = np.bincount(parent[1:], minlength=len(parent)) == 0
        owner = condensing.highest_marked(parent, marked)
        labels = self._per_row(owner[self._nodes.last_node], NOISE, OMITTED)
        return labels, cuts.number_by_first_row(labels)

    def _last_nodes(self) -> Indices:
        return self._per_row(self._nodes.last_node, 0, OMITTED)

    def _densities(self) -> Floats:
        return self._per_row(self._nodes.departure, 0, np.nan)

    def _per_row(self, per_merge: Array, if_only_point: float, if_omitted: float) -> Array:
        # A row without a merge has slot -1, which picks the appended value.
        values = np.append(per_merge, per_merge.dtype.type(if_only_point))[self._hierarchy.dendrogram.row_slot >> 1]
        values[self._hierarchy.omitted] = if_omitted
        return np.asarray(values)


def _ratio(part: Floats, whole: Floats) -> Floats:
    """1 where they are equal, even if both are infinite or zero."""
    return np.asarray(np.divide(part, whole, out=np.ones(len(part)), where=part != whole))
