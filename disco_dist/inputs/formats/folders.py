"""Folders whose files are the parts of one table: which files those are, and in what order."""

import json
import logging
import re
from dataclasses import replace
from pathlib import PurePosixPath

import xxhash

from disco_dist.errors import InputError
from disco_dist.inputs.formats.npy import NpyShards
from disco_dist.inputs.formats.parts import open_parts
from disco_dist.inputs.messages import listing, reading
from disco_dist.inputs.tables.table import FileOptions, Table
from disco_dist.inputs.types import RowOrder
from disco_dist.storage.location import Location

logger = logging.getLogger(__name__)

# Their folders keep deleted and replaced rows, which only their logs tell from the live ones.
_TABLE_FORMATS = {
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


def open_folder(location: Location, options: FileOptions) -> Table | NpyShards:
    name = repr(location)
    with reading(name, "a folder"):
        found = list(location.files())
        _refuse_table_formats(name, found + _beside(location))
        if "dataset_dict.json" in found:
            splits = json.loads((location / "dataset_dict.json").read_bytes())["splits"]
            raise InputError(f"{name} holds the splits {listing(splits)}; name one, as in {name}/{splits[0]}.")
        if {"state.json", "dataset_info.json"} <= set(found):  # Hugging Face keeps its caches beside the listed parts.
            files = json.loads((location / "state.json").read_bytes())["_data_files"]
            return open_parts(name, {location / file["filename"]: "" for file in files}, options)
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

    natural, alphabetical = sorted(paths, key=_natural_order), sorted(paths)
    paths = alphabetical if options.file_order == "alphabetical" else natural
    opened = open_parts(name, {location / path: path for path in paths}, options)
    if options.file_order or natural == alphabetical:
        return opened
    first = next(pair for pair in zip(natural, alphabetical, strict=True) if pair[0] != pair[1])
    # Two folders that were cut alike pair their rows the same in either order.
    numbers = [re.findall(r"[0-9]+", path) for path in natural]
    key = xxhash.xxh3_64_hexdigest(repr((numbers, opened.part_rows or name)).encode())
    return replace(opened, row_order=RowOrder(key, name, *first))


def _natural_order(path: str) -> list[str | int]:
    """Puts part.2 before part.10, as Dask wrote them."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", path))]


def _beside(location: Location) -> list[str]:
    """The bookkeeping of a table of which this folder is only a partition, or Iceberg's data."""
    folder, fs = PurePosixPath(location.path), location.fs
    while "=" in folder.name:
        folder = folder.parent
    if folder.name == "data" and fs.isdir(metadata := str(folder.with_name("metadata"))):
        return list(fs.ls(metadata, detail=False))
    return [
        log
        for log in ("_delta_log", ".hoodie")
        if folder != PurePosixPath(location.path) and fs.exists(str(folder / log))
    ]


def _refuse_table_formats(name: str, paths: list[str]) -> None:
    for kind, pattern in _TABLE_FORMATS.items():
        if any(re.search(pattern, path) for path in paths):
            raise InputError(
                f"{name} belongs to {kind}, whose files hold deleted rows too; "
                "read it with its own library and pass the frame, or export it to plain Parquet."
            )
    if any(re.search(r"(^|/)_temporary/.*part-", path) for path in paths):
        raise InputError(f"{name} has parts in _temporary, so it is not fully written.")
