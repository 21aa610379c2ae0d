"""Where a result may go."""

import os
from collections.abc import Iterable
from itertools import permutations
from typing import Any

from disco_dist.errors import InputError
from disco_dist.storage import result_store
from disco_dist.storage.groups import check_permission
from disco_dist.storage.location import Location

FILE_SUFFIXES = (".csv", ".tsv", ".parquet", ".npy", ".npz", ".json", ".html")


def check_out(out: str | os.PathLike[str] | Location, *inputs: Any) -> None:
    """Refuse an output that would replace anything but an earlier result, or that holds one of the inputs."""
    location = Location.of(out)
    if location.url.lower().endswith(FILE_SUFFIXES) and not location.exists():
        raise InputError(
            f"{location} is named like a file, but a result is a Zarr folder; name it like scores.zarr. "
            "The commands 'export' and 'report' make files from it."
        )
    for given in inputs:
        if isinstance(given, str | os.PathLike | Location) and location.holds(Location.of(given)):
            raise InputError(f"{location} holds an input of this run; write the result somewhere else.")
    result_store.check_writable(location)
    check_permission(location)


def check_stores(stores: Iterable[str | os.PathLike[str] | Location | None], *inputs: Any) -> None:
    """Like `check_out`, for the several results of one run."""
    locations = [Location.of(store) for store in stores if store is not None]
    for one, other in permutations(locations, 2):
        if one.holds(other):
            raise InputError(f"{one} would hold two results or models; give each a place of its own.")
    for location in locations:
        check_out(location, *inputs)
