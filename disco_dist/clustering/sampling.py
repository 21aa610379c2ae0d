"""Rows drawn evenly from all of a tree's blocks. A block is one region of space, so one alone would mislead."""

from functools import partial
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.building.blocks import Blocks
from disco_dist.execution.runner import Runner
from disco_dist.sparse_rows import SparseRows
from disco_dist.tree import Tree


def draw(tree: Tree, runner: Runner, size: int, random_state: int) -> tuple[Indices, Array]:
    """Input rows and their working coordinates: all of them, if there are no more than `size`."""
    positions = np.argsort(tree.rows_by_position)  # in input order, so that the block size changes nothing
    if size < len(positions):
        positions = np.random.default_rng(random_state).choice(positions, size, replace=False)
    rows = tree.rows_by_position[positions]
    return rows, tree.blocks.gather(runner, "Sampling", positions, partial(points_against, rows))[0]


def points_against(rows: Indices, blocks: Blocks, block: int) -> Array:
    """As queries for a search among these rows. Given distances then have only those columns."""
    return np.take(blocks.points(block), rows, axis=1) if blocks.geometry.is_given else blocks.points(block)


def distinct(points: Any) -> tuple[Array, Array]:
    """The first place of each distinct point, ascending, and how often it occurs."""
    # Distinct points have distinct shadows on a random line, and those are far cheaper to sort.
    if isinstance(points, SparseRows):
        used, places = np.unique(points.columns, return_inverse=True)
        shadows = points.sums(points.values * np.random.default_rng(0).normal(size=len(used))[places])
    else:
        shadows = np.einsum("ij,j->i", points - points[0], np.random.default_rng(0).normal(size=points.shape[1]))
    _, firsts, counts = np.unique(shadows, return_index=True, return_counts=True)
    return np.sort(firsts), counts[np.argsort(firsts)]
