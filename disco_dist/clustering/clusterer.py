"""What `tune` asks of a clusterer, and what it offers one. `tuning/request.py` lists them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Indices
from disco_dist.clustering.density_sample import DensitySample
from disco_dist.clustering.kernels import condensing, cuts
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.metrics import Metric
from disco_dist.options import Option
from disco_dist.tree import Tree


@dataclass(frozen=True)
class Candidate:
    """One clustering that `tune` tries."""

    algorithm: str
    parameters: Mapping[str, Any]  # the keyword arguments of that algorithm's function
    parameter: str  # the one that varies along the series
    series: str = ""
    sse: float = np.nan
    in_sklearn: Mapping[str, Any] = field(default_factory=dict)  # what else its scikit-learn call needs
    keeps_own_call: bool = False  # even where scikit-learn lacks the algorithm


class Hierarchy:
    """A tree's dendrogram with one order of tied merges, on which HDBSCAN depends, and the merges' sizes."""

    def __init__(self, tree: Tree) -> None:
        self.dendrogram = condensing.untied(tree.dendrogram)
        self.sizes = cuts.merge_sizes(self.dendrogram)
        self.omitted = np.isnan(tree.core_distances)


@dataclass(frozen=True)
class Sweep:
    """One run of `tune`, as a clusterer sees it. The trees differ in min_points alone."""

    trees: Sequence[Tree]
    # Scores labels on some trees, from any thread. Those that do not depend on min_points are scored on all.
    enter: Callable[[Candidate, Indices, Sequence[Tree]], None]
    runner: Runner  # on threads beside the dendrogram. Passes over the points belong on `tree.runner()`.
    at_once: int  # the candidates that fit in memory
    sample: Callable[[], DensitySample]
    options: Mapping[str, Any]  # all of `tune`'s, checked. A grid is a list, or None if the data is to decide.
    hierarchy: Any = field(default_factory=lambda: lru_cache(1)(Hierarchy))  # of a tree

    @property
    def tree(self) -> Tree:
        return self.trees[0]


class Clusterer(NamedTuple):
    """An algorithm of `tune`. Its grids become keywords, flags and keys of a job file."""

    name: str
    grids: Mapping[str, Option]
    sweep: Callable[[Sweep], None]  # enters its candidates
    sklearn_call: Callable[[Candidate, int, Metric, str], str]  # given min_points, and an expression for the points
    is_in_sklearn: bool = True  # otherwise the call of the most similar candidate stands in, if there is one
    swept: str = ""  # the grid whose values lie along a series, if a wider one could do better
    needs_coordinates: str = ""  # what messages call it, if it takes only dense ones


def call_with_metric(estimator: str, arguments: str, metric: Metric, points: str) -> str:
    """The call of a scikit-learn estimator that takes a metric."""
    name, points, _ = metric.in_sklearn(points)
    return f"{estimator}({arguments}{f', metric={name!r}' * (name != 'euclidean')}).fit_predict({points})"


def check_tree(tree: object) -> None:
    if not isinstance(tree, Tree):
        raise InputError(f"expected a Tree but got {type(tree).__name__}; pass build_tree(X) or open_tree(store).")
