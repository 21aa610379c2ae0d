"""Shuffle the rows into blocks by position, and index each block."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array
from disco_dist.building.plan import Layout
from disco_dist.building.scan import Scan, byte_count, fingerprint, read_usable
from disco_dist.building.search.interface import CUTS, OUTLINE, PARTITION, Search
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.kernels import threads
from disco_dist.sparse_rows import as_fields
from disco_dist.storage.records import WORK
from disco_dist.storage.tree_store import BLOCKS

SPANS = f"{WORK}/spans"
SORTED = f"{WORK}/sorted"


class _Share(NamedTuple):
    """A block: part of a region, whose rows are those that the spans sent it, end to end."""

    block: int
    region: int
    start: int
    stop: int


def partition(search: Search, source: PointSource, scan: Scan, layout: Layout, runner: Runner) -> Search:
    """Returns the search, which now knows its blocks."""
    records = search.blocks.records
    finished = records.finished(PARTITION)
    if "cuts" not in finished:
        records.write(CUTS, search.fit_regions(scan.sample, layout.regions))
    if "sizes" not in finished:
        _shuffle(search, source, scan, layout, runner)
    (sizes,) = records.read(f"{PARTITION}/sizes", "sizes")
    shares = _shares(sizes.sum(axis=0), layout.block_size)
    search = search.with_blocks(starts=(0, *accumulate(share.stop - share.start for share in shares)))
    if "outline" not in finished:
        indexed = records.finished(search.index_folder)
        waiting = [share for share in shares if str(share.block) not in indexed]
        runner.map(
            "Indexing blocks",
            _index_block,
            search,
            waiting,
            light_bytes=byte_count(source) if search.is_local else None,
        )
        records.write(OUTLINE, _outline(search) | {"region": np.array([share.region for share in shares])})
    records.remove(SORTED)
    return search


def _shuffle(search: Search, source: PointSource, scan: Scan, layout: Layout, runner: Runner) -> None:
    spans = list(enumerate(threads.slices(source.shape[0], layout.span_rows)))
    records = search.blocks.records
    shuffled = records.finished(SPANS)
    waiting = [span for span in spans if str(span[0]) not in shuffled]
    runner.map("Partitioning", _shuffle_span, (search, source), waiting, light_bytes=byte_count(source))
    sizes, digests = zip(*(records.read(f"{SPANS}/{number}", "sizes", "digest") for number, _ in spans), strict=True)
    if fingerprint(source, [int(digest[0]) for digest in digests]) != scan.fingerprint:
        records.remove(SPANS)
        raise InputError("the points changed while they were being read; run again once they are fully written.")
    records.write(f"{PARTITION}/sizes", {"sizes": np.stack(sizes)})


def _shuffle_span(shared: tuple[Search, PointSource], numbered: tuple[int, slice]) -> None:
    (search, source), (number, span) = shared, numbered
    points, magnitude, digest = read_usable(source, span, search.blocks.settings)
    rows, records = np.arange(span.start, span.stop, dtype=np.int32), search.blocks.records
    if not (finite := magnitude < np.inf).all():
        points, rows = points[finite], rows[finite]
    points = search.blocks.geometry.to_working(points, search.blocks.settings.method)
    points, rows, sizes = search.sort_by_region(points, rows)
    fields = as_fields(points) | {"rows": rows}  # sparse rows all go to one region, so a field is one part
    parts = [sizes if len(sizes) > 1 else [len(field)] for field in fields.values()]
    records.write_parts(f"{SORTED}/{number}", fields, np.array(parts))
    records.write(f"{SPANS}/{number}", {"sizes": sizes, "digest": np.array([digest], np.uint64)})


def _shares(region_sizes: Array, block_size: int) -> list[_Share]:
    """A region that no hyperplane could thin, such as a heap of identical rows, is cut by count."""
    shares: list[_Share] = []
    for region, size in enumerate(region_sizes.tolist()):
        parts = -(-size // block_size)
        for part in range(parts):
            shares.append(_Share(len(shares), region, size * part // parts, size * (part + 1) // parts))
    return shares


def _index_block(search: Search, share: _Share) -> None:
    records = search.blocks.records
    sizes = records.view(f"{PARTITION}/sizes", "sizes")[0][:, share.region]
    parts = []
    for number, (first, size) in enumerate(zip(np.cumsum(sizes) - sizes, sizes, strict=True)):
        wanted = slice(max(share.start - first, 0), min(share.stop - first, size))
        if wanted.start < wanted.stop:
            *sent, rows = records.read_part(f"{SORTED}/{number}", share.region, *search.blocks.point_fields, "rows")
            parts.append([search.blocks.points_from(*sent)[wanted], rows[wanted]])
    points, rows = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    del parts, sent
    record, index = search.index_block(share.block, points, rows)
    records.write(f"{BLOCKS}/{share.block}", record)
    records.write(f"{search.index_folder}/{share.block}", index)


def _outline(search: Search) -> dict[str, Array]:
    numbers = search.blocks.numbers
    shapes = [search.outline(block) for block in numbers]
    return {"shapes": np.concatenate(shapes), "owner": np.repeat(numbers, [len(shape) for shape in shapes])}
