"""Telling what a path holds, by its contents where they say and otherwise by its name."""

import re
import zipfile
from pathlib import PurePosixPath
from typing import Any

from disco_dist.errors import InputError
from disco_dist.inputs.formats.annotated import ENCODING, AnnotatedData, open_annotated, open_element
from disco_dist.inputs.formats.folders import open_folder
from disco_dist.inputs.formats.hdf5 import Hdf5Address
from disco_dist.inputs.formats.npy import open_npy, open_npz
from disco_dist.inputs.formats.parts import open_parts
from disco_dist.inputs.formats.zarr_arrays import METADATA_FILES, ZarrAddress, wrap_zarr
from disco_dist.inputs.matrices.bundle import Bundle
from disco_dist.inputs.matrices.matrix import Matrix
from disco_dist.inputs.matrices.sparse_matrix import SparseMatrix
from disco_dist.inputs.messages import not_read, reading
from disco_dist.inputs.tables.table import FileOptions, Table
from disco_dist.lazy import zarr
from disco_dist.storage.location import Location

Opened = Matrix | SparseMatrix | Table | Bundle | AnnotatedData


def open_zarr_node(address: ZarrAddress, options: FileOptions, node: Any = None) -> Opened:
    node = address.open() if node is None else node
    if node.attrs.get(ENCODING) in ("csr_matrix", "csc_matrix", "dataframe"):
        return open_element(address, options)
    with reading(str(address), "Zarr"):
        is_annotated = isinstance(node, zarr.Group) and "obs" in node and "_index" in node["obs"].attrs
    return open_annotated(address, options) if is_annotated else wrap_zarr(node, str(address), address)


def open_path(location: Location, options: FileOptions) -> Opened:
    name = repr(location)
    with reading(name, "a file"):
        fs = location.fs
        # Asked first, because a web server shows a folder as a page, which passes for a file.
        if not re.match(r"https?://.*\?", location.url) and any((location / key).exists() for key in METADATA_FILES):
            return open_zarr_node(ZarrAddress(location), options)
        if fs.isfile(location.path):
            return _open_file(location, options)
        if fs.isdir(location.path):
            return open_folder(location, options)
        inside = re.fullmatch(r"(.+\.(?:npz|zip))/(.+)", location.url, re.IGNORECASE)
        if inside and Location(inside[1]).exists():
            return _open_archive(Location(inside[1]), inside[2], options)
        inside = re.fullmatch(r"(.+\.h5ad)/(.+)", location.url, re.IGNORECASE)
        if inside and Location(inside[1]).exists():
            element: Opened = open_annotated(Hdf5Address(Location(inside[1])), options).matrix([inside[2]])[1]
            return element
        if location.exists() or (location.is_local and "/fd/pipe:" in name):
            raise InputError(f"{name} is a pipe or a device, which cannot be read twice; save it to a file.")
    raise InputError(f"{name} does not exist.")


def _open_file(location: Location, options: FileOptions) -> Opened:
    with location.fs.open(location.path, cache_type="none") as file:
        start: bytes = file.read(16)
    suffix = PurePosixPath(repr(location)).suffix.lower()
    if not start:
        raise InputError(f"{location!r} is empty.")
    if start.startswith(b"\x89HDF"):
        return open_annotated(Hdf5Address(location), options)
    if start.startswith(b"PK\x03\x04"):
        return _open_archive(location, "", options)
    if start.startswith(b"\x93NUMPY") or suffix == ".npy":
        return open_npy(location)
    if suffix in (".npz", ".zip"):
        return _open_archive(location, "", options)
    return open_parts(repr(location), {location: ""}, options)


def _open_archive(location: Location, member: str, options: FileOptions) -> Opened:
    with (
        reading(repr(location), "a zip or .npz file"),
        location.fs.open(location.path) as file,
        zipfile.ZipFile(file) as archive,
    ):
        entries = [PurePosixPath(entry) for entry in archive.namelist()]
    if all(entry.suffix == ".npy" for entry in entries):
        bundle = open_npz(location)
        if {"format", "shape", "data"} <= bundle.shapes.keys():
            from scipy.sparse import load_npz

            with reading(repr(location), "a sparse matrix"), location.fs.open(location.path) as file:
                return SparseMatrix.of(repr(location), load_npz(file))
        return bundle.member(member) if member else bundle
    nodes = {"/".join(entry.parts[:-1]) for entry in entries if entry.name in METADATA_FILES}
    if not nodes:
        raise not_read(repr(location))
    # Zipping a folder puts the store one level down.
    root = min(nodes, key=len)
    if not member and not all(f"{node}/".startswith(f"{root}/".lstrip("/")) for node in nodes):
        raise InputError(f"{location!r} holds several Zarr stores; name one, as in {location!r}/{root}.")
    for path in (f"{root}/{member}".strip("/"), member):
        if path in nodes:
            return open_zarr_node(ZarrAddress(location, path, is_zipped=True), options)
    raise InputError(f"{location!r}/{member} does not exist.")
