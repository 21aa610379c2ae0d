"""What every task is told about its run, and how it loads a block. Small, since it travels with each task.

Points are numbered by position: block after block, each in the order of its index.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.execution.runner import Runner
from disco_dist.geometry import Geometry
from disco_dist.kernels.cells import Cells
from disco_dist.kernels.indexes import CellBlock, Lists, TreeBlock
from disco_dist.kernels.kdtree import KDTree
from disco_dist.settings import Settings
from disco_dist.storage.records import WORK, Records
from disco_dist.storage.tree_store import BLOCKS, CELLS, NEIGHBOURS

GRAPH = f"{WORK}/graph"


@dataclass(frozen=True)
class Job:
    records: Records
    settings: Settings  # with the method that really runs
    geometry: Geometry
    dimensions: int
    kd_tree: bool = False
    list_width: int = 0
    cores: int = 1  # of the process that runs a task
    starts: tuple[int, ...] = (0,)  # each block's first position, then the number of points
    effort: int = 0  # how often the audit has sent the neighbour search back
    redo_from: float = 0.0  # points whose list is this long at the audited depth go back; the denser ones passed

    @property
    def audited_depth(self) -> int:
        """At least 5, since the tree needs good lists even where min_points is 1."""
        return min(max(self.settings.min_points, 5), self.n_points)

    @property
    def approximate(self) -> bool:
        return self.settings.method == "approximate"

    @property
    def blocks(self) -> range:
        return range(len(self.starts) - 1)

    @property
    def n_points(self) -> int:
        return self.starts[-1]

    @property
    def index_folder(self) -> str:
        """An approximate tree keeps its index, for the exact searches that each labelling needs."""
        return CELLS if self.approximate else f"{WORK}/index"

    @property
    def lists_folder(self) -> str:
        return f"{NEIGHBOURS}-{self.effort}"

    def span(self, block: int) -> slice:
        return slice(self.starts[block], self.starts[block + 1])

    def block_of(self, positions: Array) -> Array:
        return np.searchsorted(self.starts, positions, side="right") - 1

    def rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.random_state, *purpose])

    def points(self, block: int) -> Array:
        return self.records.view(f"{BLOCKS}/{block}", "points")[0]

    def rows(self, block: int) -> Indices:
        return self.records.read(f"{BLOCKS}/{block}", "rows")[0]

    def core(self, block: int) -> Floats:
        return self.records.view(f"{self.lists_folder}/{block}", "core")[0]

    def lists(self, block: int) -> Lists:
        return Lists(*self.records.read(f"{self.lists_folder}/{block}", "distances", "neighbours"))

    def fragments(self, block: int) -> Indices:
        """Per point, the piece of the tree that its block could settle alone, numbered within the block."""
        return self.records.view(f"{GRAPH}/{block}", "fragment")[0]

    def tree_block(self, block: int) -> TreeBlock:
        tree = KDTree(*self.records.view(f"{self.index_folder}/{block}", *KDTree._fields))
        return TreeBlock(tree, self.starts[block], self.geometry.manhattan)

    def cell_block(self, block: int) -> CellBlock:
        cells = Cells(*self.records.view(f"{self.index_folder}/{block}", *Cells._fields))
        return CellBlock(self.points(block), cells, self.starts[block], self.geometry.manhattan)

    def complete(self, runner: Runner, title: str, task: Callable[["Job", int], None], folder: str) -> None:
        """Run the task for the blocks that have no record in the folder yet."""
        finished = self.records.finished(folder)
        runner.map(title, task, self, [block for block in self.blocks if str(block) not in finished])
