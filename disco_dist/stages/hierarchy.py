"""From the spanning tree to the dendrogram and core distances, in input order and in the user's units."""

import numpy as np

from disco_dist.arrays import Floats
from disco_dist.execution import progress
from disco_dist.execution.runner import Runner
from disco_dist.kernels.dendrogram import Dendrogram, lay_out, merges
from disco_dist.stages.job import Job
from disco_dist.stages.spanning_tree import spanning_edges
from disco_dist.storage.records import Records
from disco_dist.storage.tree_store import DENDROGRAM


def build_hierarchy(job: Job, n_rows: int, runner: Runner) -> tuple[Dendrogram, Floats]:
    edges = spanning_edges(job, runner)
    with progress.stage("Dendrogram", 1) as advance:
        children, height = merges(edges, np.argsort(edges.weight), job.n_points)
        del edges
        rows = np.concatenate([job.rows(block) for block in job.blocks])
        dendrogram = lay_out(children, job.geometry.to_distance(height), rows, n_rows)
        del children, height
        core = np.full(n_rows, np.nan)
        for block in job.blocks:
            core[rows[job.span(block)]] = job.geometry.to_distance(job.core(block))
        advance()
    return dendrogram, core


def write_hierarchy(records: Records, dendrogram: Dendrogram, core: Floats) -> None:
    records.write(DENDROGRAM, dendrogram._asdict() | {"core": core})


def read_hierarchy(records: Records) -> tuple[Dendrogram, Floats]:
    *fields, core = records.read(DENDROGRAM, *Dendrogram._fields, "core")
    return Dendrogram(*fields), core
