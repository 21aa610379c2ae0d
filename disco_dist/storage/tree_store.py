"""The layout of a stored tree, and reading and writing its manifest."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import xxhash

from disco_dist.errors import DamagedError, StoreError
from disco_dist.storage import groups
from disco_dist.storage.atomic import write_files
from disco_dist.storage.location import Location
from disco_dist.storage.records import WORK
from disco_dist.storage.stored_records import CHECKPOINT

FORMAT_VERSION = 3  # 1 had no pieces, and 2 neither origins nor smoothing
STAGING = "staging"  # input that had to be rewritten as Zarr
DENDROGRAM = "dendrogram"
PIECES, ROUTES = "pieces", "routes"  # in its place, in a large tree
BLOCKS = "blocks"
CELLS = "cells"
MAP = "map"
REDUCTION = "reduction"
SMOOTHING = "smoothing"
SMOOTHING_POINTS, SMOOTHING_VALUES = f"{SMOOTHING}-points", f"{SMOOTHING}-values"
NEIGHBOURS = "neighbours"  # followed by -EFFORT

# The files by which a tree without a manifest is recognised, and all those that a build writes.
_DISTINCTIVE_FILE = re.compile(rf"{BLOCKS}/\d+/(points|rows|columns|lengths)/.+|{WORK}/.+{re.escape(CHECKPOINT)}")
_OWN_FILE = re.compile(
    rf"{_DISTINCTIVE_FILE.pattern}|({CELLS}|{MAP}|{REDUCTION}|{PIECES}|{ROUTES}|{NEIGHBOURS}-\d+)/\d+/.+"
    rf"|{SMOOTHING}-\w+/\d+/.+|{STAGING}/[0-9a-f]+/.+|{DENDROGRAM}/\w+/(c/.+|zarr\..+)|[^/]+(/\d+)?/{groups.METADATA}"
)


@dataclass(frozen=True)
class Manifest:
    """What a tree was built from, how it is laid out, and whether it is whole."""

    settings: dict[str, Any] = field(default_factory=dict)  # with the method that really ran
    fingerprint: str = ""
    shape: list[int] = field(default_factory=list)
    columns: list[str] | None = None
    row_order: list[str] | None = None  # of a folder whose files have two orders
    variables: str | None = None  # a hash of AnnData's var_names
    origins: list[int] | None = None  # taken off columns of large whole numbers; empty for none, None if unknown
    exponent: int = 0
    sparse: bool = False  # its blocks
    explained: float | None = None  # the share of the variance that the principal components keep
    smoothing: dict[str, Any] | None = None  # the smoothed points' exponent and width, and the first blocks' sizes
    build: dict[str, Any] = field(default_factory=dict)  # what checkpoints depend on
    block_sizes: list[int] = field(default_factory=list)
    effort: int = 0
    audit: dict[str, Any] | None = None
    errors: dict[str, Any] | None = None  # of an approximate tree: what a score's error is estimated from
    map: dict[str, Any] | None = None  # its description, if the points' map is stored
    pieces: dict[str, Any] | None = None  # how they are joined, if the dendrogram is not whole
    stored_bytes: dict[str, int] = field(default_factory=dict)
    complete: bool = False

    @property
    def lacks_tolerance(self) -> bool:
        """Whether it is an approximate tree of release 0.1, which nothing held to one."""
        return self.settings.get("method") == "approximate" and "tolerance" not in self.settings


def read_manifest(location: Location) -> Manifest | None:
    """The manifest of a tree, or None if the place is free. Raises DamagedError only for a store that is ours."""
    if (attributes := groups.own_attributes(location, "tree", FORMAT_VERSION, _has_own_layout)) is None:
        return None
    try:
        checksum = _checksum(attributes["manifest"])
        if attributes.get("checksum", checksum) != checksum:  # release 0.1 wrote none
            raise ValueError("wrong checksum")
        return Manifest(**attributes["manifest"])
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedError(f"{location} is damaged: its manifest cannot be read.") from error


def write_manifest(location: Location, manifest: Manifest) -> None:
    fields = asdict(manifest)
    header = {groups.KIND: "tree", "format_version": FORMAT_VERSION}
    groups.write_attributes(location, {**header, "manifest": fields, "checksum": _checksum(fields)})


def _checksum(fields: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def _has_own_layout(location: Location) -> bool:
    """Whether a build wrote all that a new one would delete. By names alone, since a power cut may empty any file."""
    folders = [*_lasting_folders(location), WORK, STAGING]
    files = [f"{name}/{path}" for name in folders for path in (location / name).files() if "/." not in f"/{path}"]
    return all(map(_OWN_FILE.fullmatch, files)) and (
        any(map(_DISTINCTIVE_FILE.fullmatch, files)) or groups.is_barely_begun(location, WORK, STAGING)
    )


def was_finished(location: Location) -> bool:
    """Whether a tree was finished, as far as can be told without its manifest."""
    return any(part.exists() for part in (location / DENDROGRAM, location / ROUTES / groups.METADATA))


def _lasting_folders(location: Location) -> list[str]:
    return sorted(filter(_is_lasting, location.entries()))


def _is_lasting(name: str) -> bool:
    return name.split("-")[0] in (DENDROGRAM, PIECES, ROUTES, BLOCKS, CELLS, MAP, REDUCTION, SMOOTHING, NEIGHBOURS)


def _stored_bytes(location: Location, folders: Iterable[str]) -> dict[str, int]:
    """Per folder, the size of its chunks plus 1 for each metadata file. Others, such as a file manager's, may come."""

    def total(folder: str) -> tuple[str, int]:
        files = ((path.rpartition("/")[2], size) for path, size in (location / folder).files().items())
        return folder, sum(size if name.isdigit() else name == groups.METADATA for name, size in files)

    return dict(location.each(total, folders))


def restart(location: Location, manifest: Manifest) -> None:
    """Empty a tree. Until the old contents are gone, the manifest matches no data, so nothing resumes from them."""
    if old := [location / name for name in location.entries() if name == WORK or _is_lasting(name)]:
        write_manifest(location, Manifest())
        list(location.each(groups.remove, old))
    write_manifest(location, manifest)


def seal(location: Location, manifest: Manifest) -> Manifest:
    folders = _lasting_folders(location)
    write_files(
        location, {f"{name}/{groups.METADATA}": groups.group_metadata({}) for name in folders if name != DENDROGRAM}
    )
    manifest = replace(manifest, stored_bytes=_stored_bytes(location, folders), complete=True)
    write_manifest(location, manifest)
    return manifest


def verified_manifest(location: Location) -> Manifest:
    """The manifest of a finished tree with no lost or truncated chunk. Changed bytes show when a record is read."""
    manifest = read_manifest(location)
    if manifest is None:
        raise StoreError(f"there is no tree at {location}.")
    if not manifest.complete:
        raise StoreError(f"{location} is an unfinished tree; run the build again to continue it.")
    stored = _stored_bytes(location, manifest.stored_bytes)
    for name, size in manifest.stored_bytes.items():
        if stored.get(name) != size:
            raise DamagedError(f"{location} is damaged: part of {name} is missing or truncated.")
    return manifest
