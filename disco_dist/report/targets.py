"""Where a user's output file may go: never over something else."""

import os

from disco_dist.errors import InputError
from disco_dist.storage.location import Location

FilePath = str | os.PathLike[str]


def checked_target(path: FilePath, store: Location | None, overwrite: bool, own_start: bytes | None = None) -> Location:
    """A file that begins with `own_start` is an earlier output, which needs no permission to be replaced."""
    target = Location.of(path)
    if store is not None and store.holds(target):
        raise InputError(f"{target} is inside the result store; write it somewhere else.")
    if not target.exists():
        return target
    found = target.fs.info(target.path)
    if found["type"] != "file":
        raise InputError(f"{target} is not a regular file; it was left as it is.")
    if overwrite or not found["size"]:
        return target
    if own_start is None or target.fs.head(target.path, len(own_start)) != own_start:
        raise InputError(f"{target} exists; choose another name, or replace it with overwrite=True (--overwrite).")
    return target
