"""The options of `tune` beyond those of a tree. Keywords, flags and the keys of a job file all come from here."""

import os
from collections.abc import Mapping
from typing import Any

from disco_dist.clustering import dbscan, density_peaks, hdbscan, kmeans, mdcut
from disco_dist.errors import InputError
from disco_dist.options import Option, whole_number

# Of equal candidates, the one from the earlier clusterer wins.
CLUSTERERS = {module.CLUSTERER.name: module.CLUSTERER for module in (dbscan, hdbscan, mdcut, kmeans, density_peaks)}
LIMITS = {
    "min_clusters": Option(None, "The fewest clusters that the winner may have.", int),
    "max_clusters": Option(None, "The most clusters that the winner may have.", int),
    "max_noise": Option(None, "The most noise that the winner may have, from 0 to 1.", float, limits=(0, 1)),
}
TUNE_OPTIONS = {
    "algorithms": Option(None, "The algorithms to try", choices=tuple(CLUSTERERS), grid=",".join(CLUSTERERS)),
    **{name: grid for clusterer in CLUSTERERS.values() for name, grid in clusterer.grids.items()},
    **LIMITS,
    "model": Option(None, "Write the result with all that predict needs, the points included, here.", os.PathLike),
    "previous": Option(None, "An earlier model, whose numbers are kept for the clusters that go on.", os.PathLike),
}


def checked_request(given: Mapping[str, Any]) -> dict[str, Any]:
    """Each of TUNE_OPTIONS, checked. `needs_coordinates` names an algorithm that was asked for and takes dense ones."""
    request = {name: option.checked(name, given.get(name)) for name, option in TUNE_OPTIONS.items()}
    if request["max_clusters"] is not None:
        whole_number("max_clusters", request["max_clusters"], request["min_clusters"] or 1)
    named, needs = request["algorithms"], ""
    for name, clusterer in CLUSTERERS.items():
        grids = [grid for grid in clusterer.grids if request[grid] is not None]
        if grids and named and name not in named:
            raise InputError(f"{grids[0]} is a grid for {name}, which is not among the algorithms; add it there.")
        if grids or name in (named or ()):  # otherwise it runs only where it can
            needs = needs or clusterer.needs_coordinates
    return request | {"algorithms": named or list(CLUSTERERS), "needs_coordinates": needs}


def is_within_limits(request: Mapping[str, Any], n_clusters: int, noise_share: float) -> bool:
    is_counted = (request["min_clusters"] or 0) <= n_clusters <= (request["max_clusters"] or n_clusters)
    return is_counted and (request["max_noise"] is None or noise_share <= request["max_noise"])
