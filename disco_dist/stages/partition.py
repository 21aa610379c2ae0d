"""Deal the rows into blocks by position, and index each block."""

from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.kernels import cells, kdtree, regions, threads
from disco_dist.plan import Layout
from disco_dist.stages.job import Job
from disco_dist.stages.scan import Scan, byte_count, fingerprint, read_rows
from disco_dist.storage.records import WORK
from disco_dist.storage.tree_store import BLOCKS

PARTITION = f"{WORK}/partition"
CUTS = f"{PARTITION}/cuts"
OUTLINE = f"{PARTITION}/outline"
SPANS = f"{WORK}/spans"
PIECES = f"{WORK}/pieces"


class _Share(NamedTuple):
    """A block: part of a region, whose rows are the pieces that the spans wrote, end to end."""

    block: int
    region: int
    start: int
    stop: int


def partition(job: Job, source: PointSource, scan: Scan, layout: Layout, runner: Runner) -> Job:
    """Returns the job, which now knows its blocks."""
    records = job.records
    finished = records.finished(PARTITION)
    if "cuts" not in finished:
        records.write(CUTS, regions.fit(scan.sample, layout.regions, job.kd_tree)._asdict())
    if "sizes" not in finished:
        _deal(job, source, scan, layout, runner)
    (piece_sizes,) = records.read(f"{PARTITION}/sizes", "sizes")
    shares = _shares(piece_sizes.sum(axis=0), layout.block_size)
    job = replace(job, starts=(0, *accumulate(share.stop - share.start for share in shares)))
    if "outline" not in finished:
        indexed = records.finished(job.index_folder)
        waiting = [share for share in shares if str(share.block) not in indexed]
        runner.map(
            "Indexing blocks", _index_block, job, waiting, light_bytes=byte_count(source) if job.kd_tree else None
        )
        records.write(OUTLINE, _outline(job))
    records.remove(PIECES)
    return job


def _deal(job: Job, source: PointSource, scan: Scan, layout: Layout, runner: Runner) -> None:
    spans = list(enumerate(threads.slices(source.shape[0], layout.span_rows)))
    dealt = job.records.finished(SPANS)
    waiting = [span for span in spans if str(span[0]) not in dealt]
    runner.map("Partitioning", _deal_span, (job, source), waiting, light_bytes=byte_count(source))
    sizes, digests = zip(
        *(job.records.read(f"{SPANS}/{number}", "sizes", "digest") for number, _ in spans), strict=True
    )
    if fingerprint(source, [int(digest[0]) for digest in digests]) != scan.fingerprint:
        job.records.remove(SPANS)
        raise InputError("the points changed while they were being read; run again once they are fully written.")
    job.records.write(f"{PARTITION}/sizes", {"sizes": np.stack(sizes)})


def _deal_span(shared: tuple[Job, PointSource], numbered: tuple[int, slice]) -> None:
    (job, source), (number, span) = shared, numbered
    points, magnitude, digest = read_rows(source, span)
    rows = np.arange(span.start, span.stop, dtype=np.int32)
    if not (finite := magnitude < np.inf).all():
        points, rows = points[finite], rows[finite]
    points = job.geometry.to_working(points)
    cuts = regions.Cuts(*job.records.view(CUTS, *regions.Cuts._fields))
    if len(cuts.threshold):
        order, sizes = regions.sort_by_region(points, cuts)
        points, rows = np.take(points, order, axis=0), np.take(rows, order)
    else:
        sizes = np.array([len(rows)])
    for region, stop in enumerate(np.cumsum(sizes)):
        if sizes[region]:
            piece = slice(stop - sizes[region], stop)
            job.records.write(f"{PIECES}/{region}-{number}", {"points": points[piece], "rows": rows[piece]})
    job.records.write(f"{SPANS}/{number}", {"sizes": sizes, "digest": np.array([digest], np.uint64)})


def _shares(region_sizes: Array, block_size: int) -> list[_Share]:
    """A region that no hyperplane could thin, such as a heap of identical rows, is cut by count."""
    shares: list[_Share] = []
    for region, size in enumerate(region_sizes.tolist()):
        parts = -(-size // block_size)
        for part in range(parts):
            shares.append(_Share(len(shares), region, size * part // parts, size * (part + 1) // parts))
    return shares


def _gather_share(job: Job, share: _Share) -> tuple[Array, Array]:
    sizes = job.records.view(f"{PARTITION}/sizes", "sizes")[0][:, share.region]
    points, rows = [], []
    for number, (first, size) in enumerate(zip(np.cumsum(sizes) - sizes, sizes, strict=True)):
        wanted = slice(max(share.start - first, 0), min(share.stop - first, size))
        if wanted.start < wanted.stop:
            piece_points, piece_rows = job.records.read(f"{PIECES}/{share.region}-{number}", "points", "rows")
            points.append(piece_points[wanted])
            rows.append(piece_rows[wanted])
    return np.concatenate(points, dtype=np.float64 if job.kd_tree else None), np.concatenate(rows)


def _index_block(job: Job, share: _Share) -> None:
    points, rows = _gather_share(job, share)
    if job.kd_tree:
        tree, order = kdtree.build(points)
        index = tree._asdict() | {"outline": tree.boxes[:1]}
    else:
        built, order = cells.build(points, job.geometry.manhattan, job.rng(1, share.block))
        index = built._asdict()
    points = np.take(points, order, axis=0)
    job.records.write(f"{BLOCKS}/{share.block}", {"points": points, "rows": np.take(rows, order)})
    job.records.write(f"{job.index_folder}/{share.block}", index)


def _outline(job: Job) -> dict[str, Array]:
    """Where the blocks lie: the box of each k-d tree, or the centre of every cell; and the block of each."""
    field = "outline" if job.kd_tree else "centres"
    shapes = [job.records.read(f"{job.index_folder}/{block}", field)[0] for block in job.blocks]
    return {"shapes": np.concatenate(shapes), "owner": np.repeat(job.blocks, [len(shape) for shape in shapes])}
