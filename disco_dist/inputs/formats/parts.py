"""Choosing the reader for the files of one table or array, by the first one's contents or else its name."""

import re
from collections.abc import Mapping

from disco_dist.inputs.formats.npy import NpyShards, open_shards
from disco_dist.inputs.messages import reading
from disco_dist.inputs.tables.table import FileOptions, Table
from disco_dist.storage.location import Location


def open_parts(name: str, files: Mapping[Location, str], options: FileOptions) -> Table | NpyShards:
    """`files` gives the path of each part within its folder."""
    parts = list(files)
    with reading(name, "a file"), parts[0].fs.open(parts[0].path, cache_type="none") as file:
        start, first = file.read(6), repr(parts[0]).lower()
    if start == b"\x93NUMPY":
        return open_shards(name, parts)
    # Arrow is slow to import, and arrays do not need it.
    from disco_dist.inputs.formats import parquet, record_files, text_table

    if start.startswith(b"PAR1") or first.endswith((".parquet", ".parq", ".pq")):
        return parquet.open_parquet(name, files)
    if start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return record_files.open_arrow(name, parts)
    if re.search(r"\.(json|jsonl|ndjson)(\.(gz|bz2|zst))?$", first):
        return record_files.open_json_lines(name, parts, options.encoding)
    return text_table.open_text(name, parts, options)
