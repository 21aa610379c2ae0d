"""From the spanning tree to the dendrogram and core distances, in input order and in the user's units."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.execution import progress
from disco_dist.execution.runner import Runner
from disco_dist.kernels.dendrogram import Dendrogram, lay_out, merges
from disco_dist.stages.job import Job
from disco_dist.stages.spanning_tree import spanning_edges
from disco_dist.storage.records import WORK, Records
from disco_dist.storage.tree_store import DENDROGRAM


def build_hierarchy(job: Job, n_rows: int, runner: Runner, *, keep_checkpoints: bool) -> tuple[Dendrogram, Floats]:
    edges = spanning_edges(job, runner)
    # Kruskal's algorithm is serial, so whatever does not depend on it runs beside it.
    with progress.stage("Dendrogram", 1) as advance, ThreadPoolExecutor(1) as beside:
        by_row = beside.submit(_rows_and_cores, job, n_rows)
        cleared = None if keep_checkpoints else beside.submit(job.records.remove, WORK)
        children, height = merges(edges, np.argsort(edges.weight), job.n_points)
        del edges
        height = job.geometry.to_distance(height)
        rows, core = by_row.result()
        dendrogram = lay_out(children, height, rows, n_rows)
        if cleared:
            cleared.result()
        advance()
    return dendrogram, core


def _rows_and_cores(job: Job, n_rows: int) -> tuple[Indices, Floats]:
    rows = np.concatenate([job.rows(block) for block in job.blocks])
    core = np.full(n_rows, np.nan)
    for block in job.blocks:
        core[rows[job.span(block)]] = job.geometry.to_distance(job.core(block))
    return rows, core


def write_hierarchy(records: Records, dendrogram: Dendrogram, core: Floats) -> None:
    records.write(DENDROGRAM, dendrogram._asdict() | {"core": core})


def read_hierarchy(records: Records) -> tuple[Dendrogram, Floats]:
    *fields, core = records.read(DENDROGRAM, *Dendrogram._fields, "core")
    return Dendrogram(*fields), core
