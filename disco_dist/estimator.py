"""`tune` as a scikit-learn estimator."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from disco_dist.arrays import Indices
from disco_dist.clustering.prediction import strengths
from disco_dist.errors import InputError
from disco_dist.tuning.predicting import predict_all
from disco_dist.tuning.tuner import tune


class DiscoClustering(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Find the clustering that the density supports best, and label new points by it.

    The parameters are those of `tune`, and `options` is a dictionary of any others.

    Attributes
    ----------
    labels_ : ndarray of int32
        A cluster from 0, -1 for noise, or -2 for an omitted row.
    probabilities_ : ndarray
        The strength of each label, from 0 to 1, under the name that HDBSCAN uses.
    score_ : float
        The DISCO score of `labels_`.
    summary_ : dict
        The winner, and whether there is structure, as in `Tuning.summary`.
    candidates_ : DataFrame

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> model = DiscoClustering().fit(make_moons(500, noise=0.05, random_state=0)[0])
    >>> model.predict([[0, 1], [1, -0.5], [9, 9]]).tolist()
    [0, 1, -1]
    """

    def __init__(
        self,
        min_points: int | Iterable[int] = 5,
        *,
        metric: str = "euclidean",
        standardize: bool = False,
        pca: int | None = None,
        algorithms: Iterable[str] | None = None,
        min_clusters: int | None = None,
        max_clusters: int | None = None,
        max_noise: float | None = None,
        nan_policy: str = "raise",
        random_state: Any = 0,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.min_points = min_points
        self.metric = metric
        self.standardize = standardize
        self.pca = pca
        self.algorithms = algorithms
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.max_noise = max_noise
        self.nan_policy = nan_policy
        self.random_state = random_state
        self.options = options

    def fit(self, X: Any, y: Any = None) -> Self:
        """Tune on the points `X`. `y` is ignored."""
        given = {name: getattr(self, name) for name in self._get_param_names()}
        given |= given.pop("options") or {}
        if not isinstance(given["random_state"], int | np.integer):
            given["random_state"] = check_random_state(given["random_state"]).randint(2**31)
        tuning = tune(self._checked(X, reset=True, ensure_min_samples=2), exclude_columns=[], **given)
        self.labels_, self.score_ = tuning.labels, tuning.score
        self.summary_, self.candidates_ = tuning.summary, tuning.candidates
        self.probabilities_ = strengths(tuning.model.reach, self.labels_, tuning.result.part("core_distance")[:])
        self._model = tuning.model.in_memory()  # so that it can be pickled
        return self

    def predict(self, X: Any) -> Indices:
        """The labels of new points, with -1 for noise."""
        check_is_fitted(self)
        return predict_all(self._model, self._checked(X, reset=False), True, {}).labels

    def _checked(self, X: Any, **options: Any) -> Any:
        if hasattr(X, "obsm"):  # NumPy would go through it cell by cell
            raise InputError("DiscoClustering takes a matrix, such as adata.obsm['X_pca']; tune takes AnnData itself.")
        return validate_data(self, X, accept_sparse="csr", ensure_all_finite=self.nan_policy != "omit", **options)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.allow_nan = True, self.nan_policy == "omit"
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags
