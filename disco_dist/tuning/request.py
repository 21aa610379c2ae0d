"""What the user asks `tune` to try, and which candidates may win."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from disco_dist.clustering.density_peaks import check_k, check_prominence
from disco_dist.clustering.hdbscan import SELECTIONS, check_min_cluster_size, check_selection
from disco_dist.clustering.mdcut import MdcutParameters
from disco_dist.errors import InputError
from disco_dist.options import OPTIONS
from disco_dist.settings import real_number, whole_number
from disco_dist.tuning import grids

ALGORITHMS = ("dbscan", "hdbscan", "mdcut", "kmeans", "density_peaks")
MOST = 2**31 - 1

Value = TypeVar("Value")


@dataclass(frozen=True)
class Limits:
    min_clusters: int | None = None
    max_clusters: int | None = None
    max_noise: float | None = None

    def __post_init__(self) -> None:
        if self.min_clusters is not None:
            object.__setattr__(self, "min_clusters", whole_number("min_clusters", self.min_clusters, 1, MOST))
        if self.max_clusters is not None:
            most = whole_number("max_clusters", self.max_clusters, self.min_clusters or 1, MOST)
            object.__setattr__(self, "max_clusters", most)
        if self.max_noise is not None:
            object.__setattr__(self, "max_noise", real_number("max_noise", self.max_noise, 0, 1))

    def allow(self, n_clusters: int, noise_share: float) -> bool:
        counted = (self.min_clusters or 0) <= n_clusters <= (self.max_clusters or MOST)
        return counted and (self.max_noise is None or noise_share <= self.max_noise)


@dataclass(frozen=True)
class Request:
    """Checked grids. An empty one is derived from the data."""

    algorithms: list[str]
    eps: list[float]
    min_cluster_sizes: list[int]
    selections: list[str]
    choices: list[MdcutParameters]
    kmeans_clusters: list[int]
    peak_ks: list[int]
    prominences: list[float]
    limits: Limits
    random_state: int
    needs_coordinates: str  # k-means, if it was asked for by name; otherwise it runs where it can


def make_request(
    random_state: int,
    *,
    algorithms: Any,
    eps: Any,
    min_cluster_size: Any,
    selection: Any,
    k_range: Any,
    steepness: Any,
    kmeans_clusters: Any,
    peak_k: Any,
    prominence: Any,
    **limits: Any,
) -> Request:
    chosen = _grid("algorithms", algorithms, _check_algorithm) or list(ALGORITHMS)
    for name, given, algorithm in (
        ("eps", eps, "dbscan"),
        ("min_cluster_size", min_cluster_size, "hdbscan"),
        ("selection", selection, "hdbscan"),
        ("k_range", k_range, "mdcut"),
        ("steepness", steepness, "mdcut"),
        ("kmeans_clusters", kmeans_clusters, "kmeans"),
        ("peak_k", peak_k, "density_peaks"),
        ("prominence", prominence, "density_peaks"),
    ):
        if given is not None and algorithm not in chosen:
            raise InputError(f"{name} is a grid for {algorithm}, which is not among the algorithms; add it there.")
    one_pair = np.asarray(k_range, object).shape == (2,) and np.isscalar(k_range[0])
    k_ranges = _grid("k_range", [k_range] if one_pair else k_range, lambda pair: MdcutParameters.checked(pair, 1)[:2])
    slopes = _grid("steepness", steepness, lambda value: real_number("steepness", value, 1))
    return Request(
        [algorithm for algorithm in ALGORITHMS if algorithm in chosen],
        _grid("eps", eps, lambda value: real_number("eps", value, 0)),
        _grid("min_cluster_size", min_cluster_size, check_min_cluster_size),
        _grid("selection", selection, check_selection) or list(SELECTIONS),
        [MdcutParameters(*pair, slope) for pair in k_ranges or grids.K_RANGES for slope in slopes or grids.STEEPNESS],
        _grid("kmeans_clusters", kmeans_clusters, lambda value: whole_number("kmeans_clusters", value, 1, MOST)),
        _grid("peak_k", peak_k, check_k),
        _grid("prominence", prominence, check_prominence) or list(grids.PROMINENCES),
        Limits(**limits),
        whole_number("random_state", random_state, 0, 2**32 - 1),
        "k-means" * ("kmeans" in chosen and (algorithms is not None or kmeans_clusters is not None)),
    )


def min_points_grid(given: Any) -> list[int]:
    return _grid("min_points", given, partial(OPTIONS["min_points"].checked, "min_points"))


def _check_algorithm(name: str) -> str:
    if name not in ALGORITHMS:
        raise InputError(f"there is no algorithm {name!r}; choose from {', '.join(ALGORITHMS)}.")
    return name


def _grid(name: str, given: Any, check: Callable[[Any], Value]) -> list[Value]:
    """One value or several, checked, ascending and without repeats."""
    if given is None:
        return []
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise InputError(f"{name} is empty; give at least one value, or leave it out.")
    distinct: set[Any] = set(map(check, values))
    return sorted(distinct)
