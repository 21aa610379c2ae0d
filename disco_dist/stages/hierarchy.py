"""From the blocks' subtrees and the edges between them to the dendrogram and core distances, in input order."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.execution import progress
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.dendrogram import Dendrogram, arrange, graft
from disco_dist.kernels.edges import Edges, by_weight, joined, look_up
from disco_dist.stages import rounds
from disco_dist.stages.graph import numbered_throughout, read_edges, read_subtrees
from disco_dist.stages.job import GRAPH, Job
from disco_dist.stages.spanning_tree import join_fragments
from disco_dist.storage.records import Records
from disco_dist.storage.tree_store import DENDROGRAM


def build_hierarchy(job: Job, n_rows: int, runner: Runner) -> tuple[Dendrogram, Floats]:
    with ThreadPoolExecutor(1) as beside:  # this process mostly waits during the rounds
        core = beside.submit(_cores_by_row, job, n_rows)
        with progress.phase(rounds.TITLE):
            joining = join_fragments(job, runner)
        with progress.stage("Dendrogram", 1) as advance:
            tree = _assemble(job, joining, n_rows)
            advance()
        return tree, core.result()


def _cores_by_row(job: Job, n_rows: int) -> Floats:
    core = np.full(n_rows, np.nan)
    for block in job.blocks:
        core[job.rows(block)] = job.geometry.to_distance(job.core(block))
    return core


def _assemble(job: Job, joining: Edges, n_rows: int) -> Dendrogram:
    sizes = [job.records.read(f"{GRAPH}/{block}", "sizes")[0] for block in job.blocks]
    firsts = np.cumsum([0, *map(len, sizes)])
    _, height, merge_slot, places = arrange(_between_subtrees(job, joining, firsts), np.concatenate(sizes))
    tree = Dendrogram(height, merge_slot, np.full(n_rows, -1, np.int32), np.empty(job.n_points, np.int32))
    threads.each(
        lambda block: graft(read_subtrees(job, block), places[firsts[block] : firsts[block + 1]], tree), job.blocks
    )
    return tree


def _between_subtrees(job: Job, joining: Edges, firsts: Array) -> Edges:
    edges = by_weight(joined([*(read_edges(job, block, "sure") for block in job.blocks), joining]))
    subtree = numbered_throughout(job, "subtree", firsts)
    return Edges(look_up(subtree, edges.source), look_up(subtree, edges.target), job.geometry.to_distance(edges.weight))


def write_hierarchy(records: Records, dendrogram: Dendrogram, core: Floats) -> None:
    records.write(DENDROGRAM, dendrogram._asdict() | {"core": core})


def read_hierarchy(records: Records) -> tuple[Dendrogram, Floats]:
    *fields, core = records.read(DENDROGRAM, *Dendrogram._fields, "core")
    return Dendrogram(*fields), core
