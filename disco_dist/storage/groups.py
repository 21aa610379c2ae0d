"""Zarr groups that this package owns: recognising them, and never touching anything else."""

import glob
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from disco_dist.errors import DamagedError, StoreError
from disco_dist.execution.process import retried
from disco_dist.lazy import zarr
from disco_dist.storage.atomic import DRAFT_PREFIX, draft_name, replace_bytes
from disco_dist.storage.location import Location
from disco_dist.storage.lock import LOCK_NAME, check_held

METADATA = "zarr.json"
KIND = "disco_dist"


def remove(location: Location, files: Iterable[str] | None = None) -> None:
    """Delete a folder. A caller that knows its `files` saves a listing."""
    check_held(location)
    with suppress(FileNotFoundError):
        if location.is_local:
            return _remove_local(location.path)
        paths = {PurePosixPath(name) for name in (location.files(only_data=False) if files is None else files)}
        # Some stores keep a folder after its last file has gone.
        names = sorted({str(folder) for path in paths for folder in (path, *path.parents)} - {"."}, reverse=True)
        doomed = [*(location / name for name in names), *[location] * bool(names)]
        if glob.has_magic("".join(place.path for place in doomed)) or not location.fs.async_impl:
            list(location.each(Location.unlink, doomed))  # `rm` would take `run[1]` to mean `run1`
        elif doomed:
            retried(partial(location.fs.rm, [place.path for place in doomed]))


def _remove_local(path: str) -> None:
    """Remove all that can be removed, and then raise the first error. Links are not followed."""
    if os.path.islink(path) or not os.path.isdir(path):
        return os.unlink(path)
    Location(path).refresh()  # workers have filled it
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


def read_attributes(location: Location) -> dict[str, Any] | None:
    """The attributes of a Zarr 3 group or array, or None where there is neither."""
    try:
        return dict(json.loads((location / METADATA).read_bytes()).get("attributes", {}))
    except FileNotFoundError, NotADirectoryError:
        return None
    except (AttributeError, TypeError, ValueError) as error:
        raise DamagedError(f"{location} is damaged: its {METADATA} cannot be read.") from error


def attributes_if_readable(location: Location) -> dict[str, Any] | None:
    with suppress(DamagedError):
        return read_attributes(location)
    return None


def write_attributes(location: Location, attributes: Mapping[str, Any]) -> None:
    """Make `location` a group with just these attributes, in one atomic step that leaves its members alone."""
    replace_bytes(location / METADATA, group_metadata(attributes), durable=False)


def group_metadata(attributes: Mapping[str, Any]) -> bytes:
    document = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    return json.dumps(document, indent=2, allow_nan=False).encode()


def array_files(path: str, fill: Callable[[Any], object] = id, **layout: Any) -> dict[str, bytes]:
    """The files of a Zarr array that `fill` writes to. They are made in memory, to be sent all at once."""
    files: dict[str, Any] = {}
    fill(zarr.create_array(zarr.storage.StorePath(zarr.storage.MemoryStore(files), path), zarr_format=3, **layout))
    return {name: file.to_bytes() for name, file in files.items() if name.startswith(f"{path}/")}


def own_attributes(
    location: Location, kind: str, version: int, has_own_layout: Callable[[Location], bool]
) -> dict[str, Any] | None:
    """The attributes of our store of this kind, or None if the place is free. Anything else there is an error.

    DamagedError means that the store is ours: its attributes are lost, and its layout has to tell.
    """
    read = partial(attributes_if_readable, location)
    attributes, names, is_object = location.together(read, location.entries, location.is_object)
    if attributes is None and not is_object:
        others = (name for name in names - {LOCK_NAME} if not name.startswith(DRAFT_PREFIX))  # of a killed run
        if all((location / name).is_empty_prefix() for name in others):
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
    return dict(attributes)


def visible_entries(location: Location) -> set[str]:
    """The names in a store, without the lock and the hidden files that a killed run or a file manager leaves."""
    return {name for name in location.entries() - {LOCK_NAME} if not name.startswith(".")}


def is_barely_begun(location: Location, *temporary: str) -> bool:
    """Whether a store holds only these temporary folders, and attributes that a power cut has emptied."""
    if visible_entries(location) - set(temporary) != {METADATA}:
        return False
    return not (location / METADATA).read_bytes().strip(b"\0")


def check_permission(location: Location) -> None:
    """Raise StoreError now, and not after the costly work, if a store cannot be written. Leaves nothing behind."""
    try:
        if location.is_local:
            nearest = next(folder for folder in (Path(location.path), *Path(location.path).parents) if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        else:
            trial = location / draft_name()
            trial.request("pipe_file", b"")
            trial.unlink()
    except (FileNotFoundError, NotADirectoryError, PermissionError) as error:
        raise StoreError(f"{location} cannot be written to: {error.strerror or error}.") from error
