"""Seeing what other machines have done in a shared folder.

An NFS client remembers a folder's listing, and the names that it did not find there, for up to a minute. It forgets
them as soon as it learns that the folder has changed.
"""

import os
from contextlib import suppress

from disco_dist.storage.location import Location


def refresh(folder: Location) -> None:
    """Have the next look into `folder`, which may itself have seemed absent, go to the server."""
    if folder.is_local:
        _refresh(folder.path)


def _refresh(folder: str) -> None:
    if not os.path.isdir(folder) and (parent := os.path.dirname(folder)) != folder:
        _refresh(parent)
    try:
        os.utime(folder)
    except OSError:  # It may be read-only. Opening it asks the server too, unless it is mounted with `nocto`.
        with suppress(OSError):
            os.scandir(folder).close()


def make_folder(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except (FileExistsError, FileNotFoundError):  # another machine has made a part that seems absent here
        parent = os.path.dirname(folder)
        if parent == folder:
            raise
        make_folder(parent)
        _refresh(parent)
        try:
            os.mkdir(folder)
        except FileExistsError:
            _refresh(parent)
            if not os.path.isdir(folder):
                raise
