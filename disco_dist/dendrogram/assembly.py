"""From the blocks' subtrees and the edges between them to a whole dendrogram and core distances, in input order."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.blocks import Blocks
from disco_dist.dendrogram.boruvka import join_fragments
from disco_dist.dendrogram.forests import numbered_throughout, read_edges, read_subtrees
from disco_dist.dendrogram.kernels.merges import Dendrogram, Subtrees, arrange, copy_subtrees
from disco_dist.dendrogram.pieces import Piece
from disco_dist.execution import progress
from disco_dist.execution.resources import own_threads
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads
from disco_dist.kernels.codes import look_up
from disco_dist.kernels.edges import Edges, by_weight, joined
from disco_dist.search.interface import Search

SUBTREE_BYTES_PER_ROW = 20


def build_whole(search: Search, n_rows: int, runner: Runner) -> Piece:
    with ThreadPoolExecutor(1) as beside:  # during the rounds, when this process mostly waits
        core = beside.submit(copy_context().run, _cores_by_row, search.blocks, n_rows)
        reader = beside.submit(copy_context().run, _subtree_reader, search.blocks)
        joining = join_fragments(search, runner)
        with progress.stage("Dendrogram", 1) as advance, threads.allow(own_threads()):
            dendrogram = _assemble(search.blocks, reader.result(), joining, n_rows)
            advance()
    return Piece(dendrogram, core.result())


def _cores_by_row(blocks: Blocks, n_rows: int) -> Floats:
    core = np.full(n_rows, np.nan)
    for rows, own in blocks.records.each(
        lambda block: blocks.records.together(partial(blocks.rows, block), partial(blocks.core, block)), blocks.numbers
    ):
        core[rows] = blocks.metric.to_distance(own)
    return core


def _subtree_reader(blocks: Blocks) -> Callable[[int], Subtrees]:
    # On a disk each is mapped only while it is needed. Others come a few at a time, or the rounds would wait.
    read, size = partial(read_subtrees, blocks), SUBTREE_BYTES_PER_ROW * blocks.starts[1]
    return list(blocks.records.each(read, blocks.numbers, size)).__getitem__ if blocks.records.is_remote else read


def _assemble(blocks: Blocks, read: Callable[[int], Subtrees], joining: Edges, n_rows: int) -> Dendrogram:
    sizes = [read(block).sizes.copy() for block in blocks.numbers]
    firsts = np.cumsum([0, *map(len, sizes)])
    _, height, merge_slot, places = arrange(_between_subtrees(blocks, joining, firsts), np.concatenate(sizes))
    tree = Dendrogram(height, merge_slot, np.full(n_rows, -1, np.int32), np.empty(blocks.n_points, np.int32))
    threads.each(
        lambda block: copy_subtrees(read(block), places[firsts[block] : firsts[block + 1]], tree), blocks.numbers
    )
    return tree


def _between_subtrees(blocks: Blocks, joining: Edges, firsts: Array) -> Edges:
    sure = blocks.records.each(partial(read_edges, blocks, kind="sure"), blocks.numbers)
    source, target, weight = by_weight(joined([*sure, joining]))
    subtree = numbered_throughout(blocks, "subtree", firsts)
    return Edges(look_up(subtree, source), look_up(subtree, target), blocks.metric.to_distance(weight))
