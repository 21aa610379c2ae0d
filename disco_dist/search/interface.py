"""What the stages and the features may ask of a search. The plan chooses one, and no one else asks which."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.blocks import Blocks
from disco_dist.execution.budget import RowCosts
from disco_dist.execution.resources import Resources
from disco_dist.execution.runner import Runner
from disco_dist.kernels.edges import Edges
from disco_dist.kernels.lists import Lists, Side
from disco_dist.search.rounds import Round
from disco_dist.search.stages import BlockStage
from disco_dist.storage.records import WORK

PARTITION = f"{WORK}/partition"
CUTS = f"{PARTITION}/cuts"
OUTLINE = f"{PARTITION}/outline"

AMPLE_BLOCK = 1_000_000
LARGEST_BLOCK = 4_000_000  # so that an interrupted run loses little


class Forest(NamedTuple):
    """Edges between positions, which hold all that a block knows of the spanning tree."""

    edges: Edges
    bound: Floats  # per point: no edge of its own that the forest does not account for is lighter
    is_whole: bool  # it is the spanning tree of all the points
    kept: dict[str, Array]  # whatever the search wants to find again in the rounds


class Groups(NamedTuple):
    """Per position: a number below that of the points, and whether an edge may end there."""

    group: Indices
    allowed: Mask

    def as_targets(self, points: Array, span: slice) -> Side:
        # The searches weigh an edge by its ends' core distances, so an infinite one hides a point.
        return Side(points, np.where(self.allowed[span], 0.0, np.inf), self.group[span])


class Cores(NamedTuple):
    """Some input rows and their core distances."""

    rows: Array
    cores: Floats

    @classmethod
    def none(cls) -> Cores:
        return cls(np.empty(0, np.int64), np.empty(0))

    def largest(self, count: int) -> Cores:
        top = np.argpartition(-self.cores, count - 1)[:count] if count < len(self.cores) else slice(None)
        return Cores(self.rows[top], self.cores[top])


# Given a way to get the clustered rows with the largest core distances, it gives exact ones for enough of them.
CoreCorrector = Callable[[Callable[[int], Cores], Runner], Cores]
# What a search measured of its own errors, as JSON for the tree's manifest.
Measured = dict[str, Any] | None


class Search(ABC):
    """A way to find neighbours and light edges. It travels with each task. Distances are the metric's reduced ones."""

    description: ClassVar[str]
    method: ClassVar[str] = "exact"
    proves_bounds: ClassVar[bool] = True  # no list lacks a neighbour, and no bound hides an edge

    blocks: Blocks

    @property
    @abstractmethod
    def exact(self) -> ExactSearch:
        """The search that indexes the blocks, and answers queries exactly."""

    @abstractmethod
    def with_blocks(self, **changes: Any) -> Self: ...

    @abstractmethod
    def row_costs(self, row_values: int, value_bytes: int) -> RowCosts: ...

    @abstractmethod
    def find_neighbours(self, runner: Runner) -> tuple[Self, list[BlockStage]]:
        """List each point's neighbours. Returns the stages that are left, which can share a task with the forest."""

    @abstractmethod
    def forest(self, block: int) -> Forest: ...

    @abstractmethod
    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        """For a Borůvka round: from these blocks, the lightest edge out of each component, if it beats the limit."""

    def accuracy(self, runner: Runner) -> tuple[Measured, Measured]:
        """After the rounds: the audit that users see, and the errors that the next two methods take."""
        return None, None

    def core_corrector(self, errors: Measured) -> CoreCorrector | None:
        """What corrects the largest core distances for a labelling, or None if all are exact."""
        return None

    def score_error(self, errors: Measured, spread: Callable[[Array], tuple[float, Floats]]) -> float | None:
        """How far a mean score may lie from the exact one. `spread` is that of the scored labelling."""
        return 0.0


@dataclass(frozen=True)
class ExactSearch(Search):
    """A search with an index of each block."""

    blocks: Blocks
    list_width: int = 0  # 0 leaves it to `useful_list_width`
    index_folder: str = f"{WORK}/index"

    # Blocks are boxes and meet only at their rims, so indexing and rounds are short.
    has_short_borders: ClassVar[bool] = False
    cuts_space: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "list_width", self.list_width or self.useful_list_width())

    @property
    def exact(self) -> Self:
        return self

    def with_blocks(self, **changes: Any) -> Self:
        return replace(self, blocks=replace(self.blocks, **changes))

    @abstractmethod
    def useful_list_width(self) -> int: ...

    @abstractmethod
    def useful_block_size(self, rows: int, resources: Resources) -> int:
        """The fastest size, given memory for any."""

    @abstractmethod
    def index_block(self, block: int, points: Array, rows: Indices) -> tuple[dict[str, Array], dict[str, Array]]:
        """The block's record, with its points and rows in their final order, and that of its index."""

    @abstractmethod
    def outline(self, block: int) -> Array:
        """A few shapes that say where the block lies."""

    @abstractmethod
    def neighbour_lists(self, block: int) -> Lists: ...

    @abstractmethod
    def nearest(self, points: Array, count: int) -> Lists:
        """The nearest neighbours of points from elsewhere. It needs only the index."""

    @abstractmethod
    def outsiders(self, block: int, asking: Mask, groups: Groups, limit: float) -> Edges:
        """Edges under the limit from asking points to allowed ones of another group, by plain distance.

        They include the shortest of every group that has one. Those with target -1 are absent.
        """

    def by_distance(self, block: int) -> list[int]:
        """The block and then the others, nearest first, since near ones shrink the search for the rest."""
        shapes, owner = self.blocks.records.view(OUTLINE, "shapes", "owner")
        middles = shapes.reshape(len(shapes), -1, shapes.shape[-1]).mean(axis=1)
        distances = np.abs(middles - np.median(middles[owner == block], axis=0)).sum(axis=1)
        return list(dict.fromkeys([block, *owner[np.argsort(distances)].tolist()]))


def even_share(rows: int, resources: Resources, blocks_per_thread: int, smallest: int) -> int:
    """The block size that keeps every thread busy, unless that is below `smallest`."""
    # The spare tenth absorbs the error of the sample that blocks are cut from.
    return max(math.ceil(rows / (blocks_per_thread * resources.total_threads) * 1.1), smallest)
