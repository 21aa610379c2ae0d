"""HDBSCAN for any `min_cluster_size`: the tree is its hierarchy, so only condensing and selection remain."""

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.clustering.clusterer import Candidate, Clusterer, Hierarchy, Sweep, call_with_metric, check_tree
from disco_dist.clustering.kernels import condensing, cuts
from disco_dist.kernels.codes import NOISE, OMITTED
from disco_dist.lazy import pd
from disco_dist.metrics import Metric
from disco_dist.options import MOST, Option, plain_signatures
from disco_dist.tree import Tree

MIN_CLUSTER_SIZE = Option(None, "HDBSCAN's least cluster sizes", int, limits=(2, MOST), grid="10,50")
SELECTION = Option(None, "HDBSCAN's selections", choices=("eom", "leaf"), grid="eom,leaf")
N_CLUSTER_SIZES, SMALLEST_CLUSTER = 10, 5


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
    min_cluster_size = MIN_CLUSTER_SIZE.checked_value("min_cluster_size", min_cluster_size)
    return CondensedTree(Hierarchy(tree), min_cluster_size)


@plain_signatures
class CondensedTree:
    """HDBSCAN's hierarchy, from `condensed_tree`. Densities are 1 / distance, and infinite among duplicates."""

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
        nodes, label_of_node = self._nodes, self._select(selection)[1]
        labels = np.full(len(nodes.parent), NOISE, np.int32)
        labels[: len(label_of_node)] = label_of_node
        columns = {name: getattr(nodes, name) for name in ("parent", "size", "birth", "peak", "stability")}
        persistence = _ratio(nodes.stability / nodes.size, nodes.peak)
        return pd.DataFrame(columns | {"persistence": persistence, "label": labels}).rename_axis("node")

    def points(self) -> "pd.DataFrame":
        """A row per input row: the last `node` that holds it, and the `density` at which it leaves that node."""
        return pd.DataFrame({"node": self._last_nodes(), "density": self._densities()})

    def outlier_scores(self) -> Floats:
        """GLOSH per input row: 0 at the peak of its last node, towards 1 far below it, NaN if omitted."""
        nodes = self._last_nodes()
        return np.where(nodes >= 0, 1 - _ratio(self._densities(), self._nodes.peak[np.maximum(nodes, 0)]), np.nan)

    def _select(self, selection: str) -> tuple[Indices, Indices]:
        parent = self._nodes.parent
        if SELECTION.checked_value("selection", selection) == "eom":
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


def _size_grid(n_points: int) -> list[int]:
    """Sizes spread evenly on a log scale, up to a fifth of the points."""
    smallest = max(2, min(SMALLEST_CLUSTER, n_points // 4))
    sizes = np.geomspace(smallest, max(smallest, n_points // 5), N_CLUSTER_SIZES)
    return sorted({int(float(f"{size:.2g}") + 0.5) for size in sizes})


def _sweep(sweep: Sweep) -> None:
    def enter(shared: tuple[Tree, Hierarchy], size: int) -> None:
        condensed = CondensedTree(shared[1], size)
        for selection in sweep.options["selection"] or SELECTION.choices:
            candidate = Candidate(
                "hdbscan", {"min_cluster_size": size, "selection": selection}, "min_cluster_size", selection
            )
            sweep.enter(candidate, condensed.labels(selection), shared[:1])

    for tree in reversed(sweep.trees):  # DBSCAN has left the hierarchy of the last
        sizes = sweep.options["min_cluster_size"] or _size_grid(tree.blocks.n_points)
        sweep.runner.map("HDBSCAN candidates", enter, (tree, sweep.hierarchy(tree)), sizes)
    sweep.hierarchy.cache_clear()


def sklearn_call(candidate: Candidate, min_points: int, metric: Metric, points: str) -> str:
    given = {**candidate.parameters, **candidate.in_sklearn}
    arguments = f"min_cluster_size={given['min_cluster_size']}, min_samples={min_points}, copy=True"
    return call_with_metric(
        "HDBSCAN", arguments + ", cluster_selection_method='leaf'" * (given["selection"] == "leaf"), metric, points
    )


_GRIDS = {"min_cluster_size": MIN_CLUSTER_SIZE, "selection": SELECTION}
CLUSTERER = Clusterer("hdbscan", _GRIDS, _sweep, sklearn_call, swept="min_cluster_size")
