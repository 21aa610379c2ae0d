"""DISCO as a scorer for scikit-learn's searches, which needs no `y` and builds each tree once."""

import math
import threading
import uuid
import weakref
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Unpack

import numpy as np
from cachetools import LRUCache
from dask.base import tokenize
from sklearn.base import clone

from disco_dist.api import build
from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.execution.resources import measure
from disco_dist.options import TreeOptions, takes_options, with_defaults
from disco_dist.reading import Input
from disco_dist.tree import Tree

TREES_KEPT = 20  # a search visits every fold for each candidate: ten folds, with their training scores
SCORERS_KEPT = 4

_lock = threading.Lock()


@lru_cache(maxsize=SCORERS_KEPT)
def _trees_of(_scorer_id: str) -> LRUCache[str, tuple[Tree, int]]:
    """A scorer's trees in this process. It cannot hold them: a parallel search copies it for every task."""
    return LRUCache(TREES_KEPT, getsizeof=lambda kept: kept[1])


def _places(held: int, memory: int) -> int:
    """How many of the cache's places a tree takes, so that all scorers together keep to half of the memory."""
    place = memory / (2 * SCORERS_KEPT * TREES_KEPT)
    return min(TREES_KEPT, math.ceil(held / place))


class WholeData:
    """A `cv` argument with a single split, in which all the rows are both fitted and scored."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        rows = np.arange(np.shape(X)[0])
        yield rows, rows

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 1

    def __repr__(self) -> str:
        return "WholeData()"


class DiscoScorer:
    """A `scoring` argument for `GridSearchCV` and its relatives, over a clusterer or a pipeline that ends in one.

    Pass `cv=WholeData()` to fit and score each candidate on all the rows.

    Parameters
    ----------
    min_points : int, default 5
        Of the score. It is the same for all candidates, whatever their own `min_samples`.
    noise_label : default -1
        The label that means noise.
    use_fitted_labels : bool, default False
        Score the estimator's `labels_`. That is only right when it was fitted on the very rows being scored, as with
        `WholeData`, and a scorer cannot tell. So by default the labels come from `predict`, or, for a clusterer
        without one, from fitting a copy on the rows being scored.
    **options
        Those of `build_tree`.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> from sklearn.model_selection import GridSearchCV
    >>> from disco_dist.workloads import rings
    >>> search = GridSearchCV(DBSCAN(), {"eps": [0.02, 0.2, 5]}, scoring=DiscoScorer(), cv=WholeData())
    >>> search.fit(rings(2000)[0]).best_params_
    {'eps': 0.2}
    """

    @takes_options
    def __init__(
        self,
        min_points: int = 5,
        *,
        noise_label: object = -1,
        use_fitted_labels: bool = False,
        **options: Unpack[TreeOptions],
    ) -> None:
        # Checked now, because a search turns a scorer's errors into NaN.
        with_defaults(options, min_points=min_points)
        self._min_points, self._options = min_points, options
        self._noise_label, self._use_fitted_labels = noise_label, use_fitted_labels
        self._id = uuid.uuid4().hex
        weakref.finalize(self, _trees_of(self._id).clear)

    def __call__(self, estimator: Any, X: Any, y: Any = None) -> float:
        """The DISCO score of the estimator's clustering of `X`. `y` is ignored."""
        labels = self._labels(estimator, X)
        return self._tree(X).score(labels, noise_label=self._noise_label).score

    def _labels(self, estimator: Any, X: Any) -> Any:
        if not self._use_fitted_labels:
            return estimator.predict(X) if hasattr(estimator, "predict") else clone(estimator).fit_predict(X)
        clusterer = estimator[-1] if hasattr(estimator, "steps") else estimator
        if not hasattr(clusterer, "labels_"):
            raise InputError(f"{type(clusterer).__name__} has no labels_; leave use_fitted_labels off.")
        return clusterer.labels_

    def _tree(self, X: Any) -> Tree:
        key = tokenize(X)  # by content, since a search indexes X anew for each candidate
        with _lock:
            trees = _trees_of(self._id)
            if key not in trees:
                # The estimator took every column of numbers, however much it looks like labels.
                options = with_defaults({"exclude_columns": [], **self._options}, min_points=self._min_points)
                tree = build(Input(X), options)
                trees[key] = tree, _places(tree.bytes_held, measure(None, options["memory_limit"]).coordinator_memory)
            return trees[key][0]

    def __repr__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"DiscoScorer(min_points={self._min_points}{options})"
