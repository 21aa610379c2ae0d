"""DISCO, the score for density-based clusterings with noise, for millions of points."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from disco_dist.errors import InputError, RunError, StoreError
from disco_dist.version import __version__

if TYPE_CHECKING:
    from disco_dist.api import build_tree, disco_samples, disco_score, open_tree
    from disco_dist.clustering.dbscan import dbscan, dbscan_roles
    from disco_dist.clustering.density_peaks import density_peaks
    from disco_dist.clustering.hdbscan import condensed_tree, hdbscan
    from disco_dist.clustering.k_distance import plot_k_distance
    from disco_dist.clustering.kmeans import fit_kmeans, kmeans
    from disco_dist.clustering.mdcut import mdcut
    from disco_dist.clustering.prediction import assign_noise
    from disco_dist.comparison.comparing import compare
    from disco_dist.estimator import DiscoClustering
    from disco_dist.report.exports import export_clusters, export_points
    from disco_dist.report.page import write_report
    from disco_dist.report.profiles import describe_clusters
    from disco_dist.result import Result, open_result
    from disco_dist.scorer import DiscoScorer, WholeData
    from disco_dist.tree import Tree
    from disco_dist.tuning.predicting import predict
    from disco_dist.tuning.tuner import Tuning, tune

# Imported on first use, so that `disco-dist --help` loads no numeric library.
_HOMES = {
    "DiscoClustering": "estimator",
    "DiscoScorer": "scorer",
    "Result": "result",
    "Tree": "tree",
    "WholeData": "scorer",
    "Tuning": "tuning.tuner",
    "build_tree": "api",
    "compare": "comparison.comparing",
    "condensed_tree": "clustering.hdbscan",
    "dbscan": "clustering.dbscan",
    "dbscan_roles": "clustering.dbscan",
    "disco_samples": "api",
    "disco_score": "api",
    "export_clusters": "report.exports",
    "export_points": "report.exports",
    "fit_kmeans": "clustering.kmeans",
    "hdbscan": "clustering.hdbscan",
    "kmeans": "clustering.kmeans",
    "mdcut": "clustering.mdcut",
    "open_result": "result",
    "open_tree": "api",
    "plot_k_distance": "clustering.k_distance",
    "density_peaks": "clustering.density_peaks",
    "assign_noise": "clustering.prediction",
    "predict": "tuning.predicting",
    "describe_clusters": "report.profiles",
    "tune": "tuning.tuner",
    "write_report": "report.page",
}

__all__ = [
    "DiscoClustering",
    "DiscoScorer",
    "InputError",
    "Result",
    "RunError",
    "StoreError",
    "Tree",
    "Tuning",
    "WholeData",
    "__version__",
    "assign_noise",
    "build_tree",
    "compare",
    "condensed_tree",
    "dbscan",
    "dbscan_roles",
    "density_peaks",
    "describe_clusters",
    "disco_samples",
    "disco_score",
    "export_clusters",
    "export_points",
    "fit_kmeans",
    "hdbscan",
    "kmeans",
    "mdcut",
    "open_result",
    "open_tree",
    "plot_k_distance",
    "predict",
    "tune",
    "write_report",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
