"""Shuffle the rows into blocks by position, and index each block."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, end_to_end
from disco_dist.building.plan import Layout
from disco_dist.building.scan import Scan, byte_count, fingerprint
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.kernels import threads
from disco_dist.search.interface import CUTS, OUTLINE, PARTITION, ExactSearch
from disco_dist.search.kernels import regions
from disco_dist.space.space import Space
from disco_dist.sparse_rows import as_fields
from disco_dist.storage.records import WORK, Records, as_parts
from disco_dist.storage.tree_store import BLOCKS

SPANS = f"{WORK}/spans"


class _Share(NamedTuple):
    """A block: part of a region, whose rows are those that the spans sent it, end to end."""

    block: int
    region: int
    start: int
    stop: int
    sent: tuple[int, ...]  # by each span, to the region


def partition(search: ExactSearch, source: PointSource, scan: Scan, layout: Layout, runner: Runner) -> tuple[int, ...]:
    """Write the blocks and their index. Returns each block's first position, and then the number of points."""
    records = search.blocks.records
    finished = records.finished(PARTITION)
    if "cuts" not in finished:
        sample, count = (scan.sample, layout.regions) if search.cuts_space else (np.empty((0, 1)), 1)
        records.write(CUTS, regions.fit(sample, count, along_axes=search.has_short_borders)._asdict())
    if "sizes" not in finished:
        _shuffle(records, source, scan, layout, runner)
    (sizes,) = records.read(f"{PARTITION}/sizes", "sizes")
    shares = _shares(sizes, layout.block_size)
    search = search.with_blocks(starts=(0, *accumulate(share.stop - share.start for share in shares)))
    if "outline" not in finished:
        indexed = records.finished(search.index_folder)
        waiting = [share for share in shares if str(share.block) not in indexed]
        light_bytes = byte_count(source) if search.has_short_borders else None
        runner.map("Indexing blocks", _index_block, search, waiting, light_bytes=light_bytes)
        shapes = list(records.each(search.outline, range(len(shares))))
        owner = np.repeat(range(len(shares)), [len(own) for own in shapes])
        records.write(OUTLINE, {"shapes": np.concatenate(shapes), "owner": owner})
    records.remove(SPANS)
    return search.blocks.starts


def _shuffle(records: Records, source: PointSource, scan: Scan, layout: Layout, runner: Runner) -> None:
    spans = list(enumerate(threads.slices(source.shape[0], layout.span_rows)))
    shuffled = records.finished(SPANS)
    waiting = [span for span in spans if str(span[0]) not in shuffled]
    shared = records, source, scan.space.for_tasks()
    runner.map("Partitioning", _shuffle_span, shared, waiting, light_bytes=byte_count(source))
    sizes, digests = zip(*records.read_each(SPANS, range(len(spans)), "sizes", "digest"), strict=True)
    if fingerprint(source, [int(digest[0]) for digest in digests]) != scan.fingerprint:
        records.remove(SPANS)
        raise InputError("the points changed while they were being read; run again once they are fully written.")
    records.write(f"{PARTITION}/sizes", {"sizes": np.stack(sizes)})


def _shuffle_span(shared: tuple[Records, PointSource, Space], numbered: tuple[int, slice]) -> None:
    (records, source, space), (number, span) = shared, numbered
    points, is_usable, digest = space.map(source, span)
    rows = np.arange(span.start, span.stop, dtype=np.int32)
    rows, sizes = rows if is_usable.all() else rows[is_usable], np.array([len(points)])
    if len((cuts := regions.Cuts(*records.view(CUTS, *regions.Cuts._fields))).threshold):
        order, sizes = regions.sort_by_region(points, cuts)
        points, rows = np.take(points, order, axis=0), np.take(rows, order)
    fields = as_fields(points) | {"rows": rows}  # sparse rows all go to one region, so a field is one part
    parts = [sizes if len(sizes) > 1 else [len(field)] for field in fields.values()]
    summary = {"sizes": sizes, "digest": np.array([digest], np.uint64)}
    records.write(f"{SPANS}/{number}", summary, as_parts(list(fields.values()), np.array(parts)), reported=summary)


def _shares(sent: Array, block_size: int) -> list[_Share]:
    """Cut the regions into blocks. One that no hyperplane could thin, such as identical rows, is cut by count."""
    shares: list[_Share] = []
    for region, size in enumerate(sent.sum(axis=0).tolist()):
        parts = -(-size // block_size)
        for start, stop in pairwise(size * part // max(1, parts) for part in range(parts + 1)):
            shares.append(_Share(len(shares), region, start, stop, tuple(sent[:, region].tolist())))
    return shares


def _index_block(search: ExactSearch, share: _Share) -> None:
    records, metric = search.blocks.records, search.blocks.metric

    def receive(asked: tuple[int, slice]) -> list[Array]:
        *sent, rows = records.read_part(f"{SPANS}/{asked[0]}", share.region)
        return [metric.points_from(sent, search.blocks.dimensions)[asked[1]], rows[asked[1]]]

    bounds = pairwise([0, *accumulate(share.sent)])
    wanted = (slice(max(share.start - first, 0), min(share.stop, stop) - first) for first, stop in bounds)
    parts = list(records.each(receive, [(span, rows) for span, rows in enumerate(wanted) if rows.start < rows.stop]))
    points, rows = parts[0] if len(parts) == 1 else end_to_end(parts)
    del parts
    record, index = search.index_block(share.block, points, rows)
    records.write(f"{BLOCKS}/{share.block}", record, paged=["points"] * search.has_short_borders)
    records.write(f"{search.index_folder}/{share.block}", index, reported=("outline", "centres"))
