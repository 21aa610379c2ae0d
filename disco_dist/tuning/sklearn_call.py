"""The scikit-learn call that comes nearest to a winner, for use outside this package."""

from disco_dist.geometry import EARTH_RADIUS
from disco_dist.settings import Settings
from disco_dist.tuning.agreement import agreement
from disco_dist.tuning.ranking import Entry

_POINTS = {"geographic": "np.radians(X)"}
_KMEANS_POINTS = {
    "cosine": "normalize({})",
    "correlation": "scale({}, axis=1)",
    "haversine": "unit_vectors",
    "geographic": "unit_vectors",
}


def nearest_sklearn_call(ranking: list[Entry], settings: Settings, is_uncentred: bool) -> str:
    """MDCUT and density peaks have no counterpart, so the most similar candidate stands in, if there is one.

    One level of MDCUT is nearly DBSCAN.
    """
    winner = ranking[0]
    others = [entry for entry in ranking if entry.candidate.algorithm not in ("mdcut", "density_peaks")]
    if others and winner is not others[0] and winner.candidate.parameters.get("n_levels") != 1:
        winner = max(others, key=lambda entry: agreement(ranking[0].evaluation.sketch, entry.evaluation.sketch))
    min_points = winner.evaluation.min_points
    candidate, metric = winner.candidate, settings.metric
    given, points = candidate.parameters, "StandardScaler().fit_transform(X)" if settings.standardize else "X"
    reducer = f"TruncatedSVD({settings.pca})" if is_uncentred else f"PCA({settings.pca}, svd_solver='full')"
    points = f"{reducer}.fit_transform({points})" if settings.pca else points
    if candidate.algorithm == "kmeans":
        arguments = f"n_clusters={given['n_clusters']}, n_init=3, random_state={given['random_state']}"
        return f"KMeans({arguments}).fit_predict({_KMEANS_POINTS.get(metric, '{}').format(points)})"
    if candidate.algorithm in ("hdbscan", "density_peaks"):
        name, size = "HDBSCAN", given.get("min_cluster_size") or given["k"]
        arguments = f"min_cluster_size={size}, min_samples={min_points}, copy=True"
        arguments += ", cluster_selection_method='leaf'" * (given.get("selection") != "eom")
    else:
        k, eps = candidate.last_level or (min_points - 1, given.get("eps", 0.0))
        eps /= EARTH_RADIUS if metric == "geographic" else 1
        name, arguments = "DBSCAN", f"eps={eps or 1e-300!r}, min_samples={k + 1}"  # scikit-learn refuses eps=0
    if metric != "euclidean":
        arguments += f", metric={'haversine' if metric == 'geographic' else metric!r}"
    return f"{name}({arguments}).fit_predict({_POINTS.get(metric, points)})"
