"""Zarr groups that this package owns: recognising them, and never touching anything else."""

import glob
import json
import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from disco_dist.errors import DamagedError, StoreError
from disco_dist.storage import nfs
from disco_dist.storage.atomic import DRAFT_PREFIX, draft_name, replace_bytes
from disco_dist.storage.location import Location
from disco_dist.storage.lock import LOCK_NAME, check_held

METADATA = "zarr.json"
KIND = "disco_dist"


def remove(location: Location) -> None:
    """Delete a file or a folder. Left to itself, fsspec's `rm` would take `run[1]` to mean `run1`."""
    check_held(location)
    fs, path = location.fs, location.path
    with suppress(FileNotFoundError):
        if location.is_local:
            _remove_local(path)
        elif not glob.has_magic(path):
            fs.rm(path, recursive=True)  # in bulk
        else:
            for found in sorted(fs.find(path, withdirs=True), reverse=True):
                with suppress(FileNotFoundError):  # an object store's folders go with their last file
                    fs.rm_file(found)


def _remove_local(path: str) -> None:
    """All that can be removed is, before the first error is raised. What a link leads to is not ours."""
    if os.path.islink(path) or not os.path.isdir(path):
        return os.unlink(path)
    nfs.refresh(Location(path))  # workers have filled it
    errors = []
    for name in os.listdir(path):
        try:
            _remove_local(os.path.join(path, name))
        except FileNotFoundError:  # macOS takes a file's attributes with it
            pass
        except OSError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    os.rmdir(path)


def copy(source: Location, target: Location) -> None:
    """Copy a folder within one file system. Given two lists, fsspec reads no name as a pattern."""
    check_held(target)
    names = source.files()
    source.fs.copy([(source / name).path for name in names], [(target / name).path for name in names])


def read_attributes(location: Location) -> dict[str, Any] | None:
    """None where there is no Zarr 3 group or array."""
    try:
        return dict(json.loads((location / METADATA).read_bytes()).get("attributes", {}))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (AttributeError, TypeError, ValueError) as error:
        raise DamagedError(f"{location} is damaged: its {METADATA} cannot be read.") from error


def write_attributes(location: Location, attributes: Mapping[str, Any]) -> None:
    """Make `location` a group with just these attributes, in one atomic step that leaves its members alone."""
    document = json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}, indent=2, allow_nan=False)
    replace_bytes(location / METADATA, document.encode(), durable=False)


def own_attributes(
    location: Location, kind: str, version: int, has_own_layout: Callable[[Location], bool]
) -> dict[str, Any] | None:
    """The attributes of our store of this kind, or None if the place is free. Anything else there is an error.

    DamagedError means that the store is ours: its attributes are lost, and its layout has to tell.
    """
    attributes = None
    with suppress(DamagedError):
        attributes = read_attributes(location)
    if attributes is None:
        if all(map(is_leftover, location.entries())):
            return None
        if has_own_layout(location):
            raise DamagedError(f"{location} is damaged: its {METADATA} cannot be read.")
    if attributes is None or attributes.get(KIND) != kind:
        raise StoreError(f"{location} holds something other than a disco-dist {kind}; it was left as it is.")
    if attributes.get("format_version") not in range(1, version + 1):
        raise StoreError(
            f"{location} has format version {attributes.get('format_version')!r}, and this release reads up to "
            f"{version}; upgrade disco-dist."
        )
    return attributes


def is_leftover(name: str) -> bool:
    """Whether a run that was killed may have left this file in a store."""
    return name == LOCK_NAME or name.startswith(DRAFT_PREFIX)


def visible_entries(location: Location) -> set[str]:
    """Without what a killed run or a file manager leaves."""
    return {name for name in location.entries() if not is_leftover(name) and not name.startswith(".")}


def is_barely_begun(location: Location, *temporary: str) -> bool:
    """Whether there are only these temporary folders, and attributes that a power cut has emptied."""
    if visible_entries(location) - set(temporary) != {METADATA}:
        return False
    return not (location / METADATA).read_bytes().strip(b"\0")


def check_permission(location: Location) -> None:
    """Find out now, and not after the costly work, that a store cannot be written. Leaves nothing behind."""
    try:
        if location.is_local:
            nearest = next(folder for folder in (Path(location.path), *Path(location.path).parents) if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        else:
            trial = location / draft_name()
            location.fs.pipe_file(trial.path, b"")
            location.fs.rm_file(trial.path)
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise StoreError(f"{location} cannot be written to: {error.strerror or error}.") from error
