"""What the stages, MDCUT and the audit may ask of a way to search. The plan chooses one, and no one else asks which."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from disco_dist.arrays import Array, Floats, Indices, Mask
from disco_dist.building.blocks import Blocks
from disco_dist.building.budget import RowCosts
from disco_dist.building.rounds import Round
from disco_dist.execution.resources import Resources
from disco_dist.execution.runner import Runner
from disco_dist.kernels import regions
from disco_dist.kernels.lists import Lists, Side
from disco_dist.kernels.tree.edges import Edges
from disco_dist.storage.records import WORK

PARTITION = f"{WORK}/partition"
CUTS = f"{PARTITION}/cuts"
OUTLINE = f"{PARTITION}/outline"


class Forest(NamedTuple):
    """Edges between positions, which hold all that a block knows of the spanning tree."""

    edges: Edges
    bound: Floats  # per point: no edge of its own that the forest does not account for is lighter
    is_whole: bool  # it is the spanning tree of all the points
    kept: dict[str, Array]  # whatever the back end wants to find again in the rounds


class AuditSample(NamedTuple):
    positions: Array
    exact: Lists


class BlockStage(NamedTuple):
    """It writes one record for each block."""

    title: str
    task: Callable[["Search", int], None]
    folder: Callable[["Search"], str]  # of its records


class Groups(NamedTuple):
    """Per position: a number below that of the points, and whether an edge may end there."""

    group: Indices
    allowed: Mask

    def as_targets(self, points: Array, span: slice) -> Side:
        # The searches weigh an edge by its ends' core distances, so an infinite one hides a point.
        return Side(points, np.where(self.allowed[span], 0.0, np.inf), self.group[span])


@dataclass(frozen=True)
class Search(ABC):
    """Small, since it travels with each task. Distances are reduced ones of the blocks' geometry."""

    blocks: Blocks
    list_width: int = 0
    threads: int = 1  # of the process that runs a task

    description: ClassVar[str]
    method: ClassVar[str] = "exact"
    index_folder: ClassVar[str] = f"{WORK}/index"
    # Blocks are boxes and meet only at their rims, so indexing and rounds are short and a forest needs no other block.
    is_local: ClassVar[bool] = False
    cuts_space: ClassVar[bool] = True

    # Planning

    @classmethod
    @abstractmethod
    def list_width_for(cls, min_points: int, dimensions: int) -> int: ...

    @classmethod
    @abstractmethod
    def row_costs(cls, dimensions: int, value_bytes: int, list_width: int) -> RowCosts: ...

    @classmethod
    @abstractmethod
    def useful_block_size(cls, rows: int, resources: Resources) -> int:
        """The fastest, given memory for any."""

    # Partitioning

    def fit_regions(self, sample: Array, count: int) -> dict[str, Array]:
        """The record CUTS."""
        if not self.cuts_space:
            sample, count = np.empty((0, 1)), 1
        return regions.fit(sample, count, along_axes=self.is_local)._asdict()

    def sort_by_region(self, points: Array, rows: Indices) -> tuple[Array, Indices, Array]:
        """Also returns the size of each region."""
        cuts = regions.Cuts(*self.blocks.records.view(CUTS, *regions.Cuts._fields))
        if not len(cuts.threshold):
            return points, rows, np.array([len(rows)])
        order, sizes = regions.sort_by_region(points, cuts)
        return np.take(points, order, axis=0), np.take(rows, order), sizes

    @abstractmethod
    def index_block(self, block: int, points: Array, rows: Indices) -> tuple[dict[str, Array], dict[str, Array]]:
        """The block's record, with its points and rows in their final order, and that of its index."""

    @abstractmethod
    def outline(self, block: int) -> Array:
        """A few shapes that say where the block lies."""

    # Searching

    def neighbour_stages(self) -> list[BlockStage]:
        """What every block must have been through, in turn, before any can list its neighbours."""
        return []

    @abstractmethod
    def neighbour_lists(self, block: int) -> Lists: ...

    @abstractmethod
    def nearest(self, points: Array, count: int) -> Lists:
        """Exactly, for points from elsewhere. It needs only the index."""

    def nearest_in_block(self, block: int, points: Array, lists: Lists) -> None:
        """Merge the block's points into the lists of a few others, exactly. An approximate search is audited by it."""
        raise NotImplementedError

    def first_orders(self, sample: AuditSample, target: float, runner: Runner) -> dict[str, Array]:
        """For the first pass of an approximate search. The field `is_exact` says that it will be the only one."""
        raise NotImplementedError

    def further_orders(self, sample: AuditSample, target: float, runner: Runner) -> dict[str, Array]:
        """For the next pass, which should bring the sample's mean error down to the target."""
        raise NotImplementedError

    @abstractmethod
    def forest(self, block: int) -> Forest: ...

    @abstractmethod
    def lightest_edges(self, round_: Round, asking: list[int], runner: Runner) -> Edges:
        """For a Borůvka round: from these blocks, the lightest edge out of each component, if it beats the limit."""

    @abstractmethod
    def outsiders(self, block: int, asking: Mask, groups: Groups, limit: float) -> Edges:
        """Edges under the limit from asking points to allowed ones of another group, by plain distance.

        They include the shortest of every group that has one. Those with target -1 are absent.
        """

    # For back ends and stages alike

    def with_blocks(self, **changes: Any) -> Self:
        return replace(self, blocks=replace(self.blocks, **changes))

    def others_by_distance(self, block: int) -> list[int]:
        """The other blocks, nearest first, since near ones shrink the search for the rest."""
        shapes, owner = self.blocks.records.view(OUTLINE, "shapes", "owner")
        middles = shapes.reshape(len(shapes), -1, shapes.shape[-1]).mean(axis=1)
        distances = np.abs(middles - np.median(middles[owner == block], axis=0)).sum(axis=1)
        return [other for other in dict.fromkeys(owner[np.argsort(distances)].tolist()) if other != block]
