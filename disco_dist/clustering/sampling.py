"""Rows drawn evenly from all of a tree's blocks. A block is one region of space, so one alone would mislead."""

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.building.blocks import Blocks
from disco_dist.execution.runner import Runner
from disco_dist.tree import Tree


def draw(tree: Tree, runner: Runner, size: int, random_state: int) -> tuple[Indices, Array]:
    """Input rows and their working coordinates: all of them, if there are no more than `size`."""
    positions = np.argsort(tree.rows_by_position)  # in input order, so that the block size changes nothing
    if size < len(positions):
        positions = np.random.default_rng(random_state).choice(positions, size, replace=False)
    return tree.rows_by_position[positions], tree.blocks.gather(runner, "Sampling", positions, Blocks.points)[0]


def distinct(points: Array) -> tuple[Array, Array]:
    """The first place of each distinct point, ascending, and how often it occurs."""
    # Distinct points have distinct shadows on a random line, and those are far cheaper to sort.
    line = np.random.default_rng(0).normal(size=points.shape[1])
    shadows = np.einsum("ij,j->i", points - points[0], line)
    _, firsts, counts = np.unique(shadows, return_index=True, return_counts=True)
    return np.sort(firsts), counts[np.argsort(firsts)]
