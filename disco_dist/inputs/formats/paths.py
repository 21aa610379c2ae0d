"""Opening a path: a file, an array inside one, or a folder of parts. Contents tell the format, and otherwise names."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import xxhash
from dask.utils import natural_sort_key

from disco_dist.errors import InputError, logger
from disco_dist.inputs.formats.annotated import ENCODING, AnnotatedData, Hdf5Address, open_annotated, open_element
from disco_dist.inputs.formats.npy import open_npy, open_npy_parts, open_npz, opened_zip
from disco_dist.inputs.formats.zarr_arrays import METADATA_FILES, ZarrAddress, wrap_zarr
from disco_dist.inputs.matrices.matrix import Bundle, Matrix, RowOrder, SparseMatrix
from disco_dist.inputs.messages import listing, not_read, reading
from disco_dist.inputs.tables.table import FileOptions, Table
from disco_dist.lazy import sparse, zarr
from disco_dist.storage.location import Location

# The bookkeeping of formats whose folders keep deleted and replaced rows, which only a log tells from the live ones.
_TABLE_LOGS = {
    "a Delta table": r"(^|/)_delta_log(/|$)",
    "a Hudi table": r"(^|/)\.hoodie(/|$)",
    "an Iceberg table": r"(^|/)metadata/[^/]*\.metadata\.json",
}
# The first that matches any file tells the parts. Hive, Trino and Spark give some files no extension.
_PART_NAMES = (
    r"\.(parquet|parq|pq)(\.\w+)?$|(^|/)[^./]*[0-9][^./]*$",
    r"\.(csv|tsv)(\.\w+)?$",
    r"\.(arrows?|feather|ipc)$",
    r"\.npy$",
    r"(\.jsonl|\.ndjson|[0-9][^/]*\.json)(\.\w+)?$",
    r"[0-9][^/]*\.(txt|dat|data|part|gz|bz2|zst)$",
)
_DATA_NAME = r"\.(csv|tsv|arrows?|feather|ipc|npy|jsonl|ndjson)(\.(gz|bz2|zst))?$"

Opened = Matrix | Table | Bundle | AnnotatedData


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
        # Asked first, because a web server shows a folder as a page, which passes for a file.
        if not re.match(r"https?://.*\?", location.url) and any((location / key).exists() for key in METADATA_FILES):
            return open_zarr_node(ZarrAddress(location), options)
        if location.fs.isfile(location.path):
            return _open_file(location, "", options)
        if location.fs.isdir(location.path):
            return _open_folder(location, options)
        inside = re.fullmatch(r"(.+\.(?:npz|zip|h5ad))/(.+)", location.url, re.IGNORECASE)
        if inside and Location(inside[1]).exists():
            return _open_file(Location(inside[1]), inside[2], options)
        if location.exists() or (location.is_local and "/fd/pipe:" in name):
            raise InputError(f"{name} is a pipe or a device, which cannot be read twice; save it to a file.")
    raise InputError(f"{name} does not exist.")


def _open_file(location: Location, member: str, options: FileOptions) -> Opened:
    """Open a file or, if `member` names one, an array inside it."""
    start, suffix = _first_bytes(location), PurePosixPath(repr(location)).suffix.lower()
    if not start:
        raise InputError(f"{location!r} is empty.")
    if start.startswith(b"\x89HDF") or suffix == ".h5ad":
        annotated = open_annotated(Hdf5Address(location), options)
        return annotated.matrix([member])[1] if member else annotated
    if member or start.startswith(b"PK\x03\x04") or (suffix in (".npz", ".zip") and start != b"\x93NUMPY"):
        return _open_zip(location, member, options)
    if start == b"\x93NUMPY" or suffix == ".npy":
        return open_npy(location)
    return _open_parts(repr(location), {location: ""}, options)


def _open_zip(location: Location, member: str, options: FileOptions) -> Opened:
    with opened_zip(location) as archive:
        entries = [PurePosixPath(entry) for entry in archive.namelist()]
        bundle = open_npz(location, archive) if all(entry.suffix == ".npy" for entry in entries) else None
    if bundle and {"format", "shape", "data"} <= bundle.shapes.keys():
        with reading(repr(location), "a sparse matrix"), location.fs.open(location.path) as file:
            return SparseMatrix.of(repr(location), sparse.load_npz(file))
    if bundle:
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


def _open_folder(location: Location, options: FileOptions) -> Table | Matrix:
    name = repr(location)
    with reading(name, "a folder"):
        found = list(location.files())
        _refuse_table_formats(location, found)
        if "dataset_dict.json" in found:
            splits = json.loads((location / "dataset_dict.json").read_bytes())["splits"]
            raise InputError(f"{name} holds the splits {listing(splits)}; name one, as in {name}/{splits[0]}.")
        if {"state.json", "dataset_info.json"} <= set(found):  # Hugging Face keeps its caches beside the listed parts.
            files = json.loads((location / "state.json").read_bytes())["_data_files"]
            return _open_parts(name, {location / file["filename"]: "" for file in files}, options)
    # Writers keep their bookkeeping under names that start with an underscore or a dot.
    visible = [path for path in found if not re.search(r"(^|/)[_.][^=/]*(/|$)", path)]
    matching = ([path for path in visible if re.search(names, path, re.IGNORECASE)] for names in _PART_NAMES)
    if not (paths := next(filter(None, matching), None)):
        raise InputError(f"{name} is a folder that holds neither Zarr metadata nor the parts of a table or an array.")
    if others := sorted(set(visible) - set(paths)):
        if rivals := [path for path in others if re.search(_DATA_NAME, path, re.IGNORECASE)]:
            raise InputError(
                f"{name} holds data in two formats, such as {listing([paths[0], rivals[0]])}; "
                "name one file, or give the parts a folder of their own."
            )
        logger.warning("Left out of %s, as no parts of its table: %s.", name, listing(others))

    natural, alphabetical = sorted(paths, key=natural_sort_key), sorted(paths)
    paths = alphabetical if options.file_order == "alphabetical" else natural
    opened = _open_parts(name, {location / path: path for path in paths}, options)
    if options.file_order or natural == alphabetical:
        return opened
    first = next(pair for pair in zip(natural, alphabetical, strict=True) if pair[0] != pair[1])
    # Two folders that were cut alike pair their rows the same in either order.
    numbers = [re.findall(r"[0-9]+", path) for path in natural]
    key = xxhash.xxh3_64_hexdigest(repr((numbers, opened.part_rows or name)).encode())
    return replace(opened, row_order=RowOrder(key, name, *first))


def _open_parts(name: str, files: Mapping[Location, str], options: FileOptions) -> Table | Matrix:
    """Choose the reader by the first file's contents, or else its name. `files` gives each one's path in its folder."""
    parts = list(files)
    start, first = _first_bytes(parts[0]), repr(parts[0]).lower()
    if start == b"\x93NUMPY":
        return open_npy_parts(name, parts)
    # Arrow is slow to import, and arrays do not need it.
    from disco_dist.inputs.formats import arrow_files, text_table

    if start.startswith(b"PAR1") or first.endswith((".parquet", ".parq", ".pq")):
        return arrow_files.open_parquet(name, files)
    if start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return arrow_files.open_arrow(name, parts)
    if re.search(r"\.(json|jsonl|ndjson)(\.(gz|bz2|zst))?$", first):
        return arrow_files.open_json_lines(name, parts, options.encoding)
    return text_table.open_text(name, parts, options)


def _first_bytes(location: Location) -> bytes:
    with reading(repr(location), "a file"), location.fs.open(location.path, cache_type="none") as file:
        return bytes(file.read(6))


def _refuse_table_formats(location: Location, paths: list[str]) -> None:
    """Refuse a folder with a table's log in it, or above it, where it is only a partition or Iceberg's data."""
    name, folder, fs = repr(location), PurePosixPath(location.path), location.fs
    logs = ("_delta_log", ".hoodie") if "=" in folder.name else ()
    while "=" in folder.name:
        folder = folder.parent
    paths = paths + [log for log in logs if fs.exists(str(folder / log))]
    if folder.name == "data" and fs.isdir(metadata := str(folder.with_name("metadata"))):
        paths += fs.ls(metadata, detail=False)
    for kind, pattern in _TABLE_LOGS.items():
        if any(re.search(pattern, path) for path in paths):
            raise InputError(
                f"{name} belongs to {kind}, whose files hold deleted rows too; "
                "read it with its own library and pass the frame, or export it to plain Parquet."
            )
    if any(re.search(r"(^|/)_temporary/.*part-", path) for path in paths):
        raise InputError(f"{name} has parts in _temporary, so it is not fully written.")
