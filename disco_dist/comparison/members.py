"""A labelling laid out by block, where tasks can read it beside the points."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Indices
from disco_dist.blocks import Blocks
from disco_dist.errors import RunError
from disco_dist.execution.runner import Runner
from disco_dist.inputs import Labels
from disco_dist.storage.records import WORK, MemoryRecords, Records
from disco_dist.storage.scratch import Scratch
from disco_dist.storage.stored_records import StoredRecords

FOLDER = f"{WORK}/members"


class Value(NamedTuple):
    """The value of an index. `note` says why it is NaN, or how else it needs explaining."""

    value: float
    note: str = ""
    standard_error: float = 0.0


@dataclass(frozen=True)
class Members:
    """A handle on a labelling's clustered points, numbered block after block, that is sent with each task."""

    blocks: Blocks
    records: Records
    starts: tuple[int, ...]  # each block's first member, then the number of members
    n_clusters: int

    @property
    def count(self) -> int:
        return self.starts[-1]

    @property
    def occupied(self) -> list[int]:
        """The blocks that are not all noise."""
        return [block for block in self.blocks.numbers if self.starts[block + 1] > self.starts[block]]

    def of_block(self, block: int) -> tuple[Indices, Indices]:
        """Each member's place in the block's points, and its cluster."""
        (codes,) = self.records.read(f"{FOLDER}/{block}", "codes")
        places = np.flatnonzero(codes >= 0).astype(np.int32)
        return places, codes[places]

    def gather(self, chosen: Array) -> tuple[Array, Indices]:
        """The coordinates and clusters of these members, which are in ascending order."""
        homes = np.searchsorted(self.starts, chosen, side="right") - 1
        points, clusters = [], []
        for block in np.unique(homes).tolist():
            places, block_clusters = self.of_block(block)
            within = chosen[homes == block] - self.starts[block]
            points.append(self.blocks.points(block)[places[within]])
            clusters.append(block_clusters[within])
        return np.concatenate(points), np.concatenate(clusters)

    def sizes(self) -> Array:
        return self.records.read(f"{FOLDER}/clusters", "sizes")[0]


@contextmanager
def staged(blocks: Blocks, labels: Labels, runner: Runner, scratch: Scratch) -> Iterator[Members]:
    """Write a labelling by block. For workers it goes to scratch, since the tree's store may be read-only."""
    records: Records = MemoryRecords() if runner.client is None else StoredRecords(scratch.fresh())
    try:
        sizes, starts = np.zeros(len(labels.names), np.int64), [0]

        def write(block: int) -> Indices:
            records.write(f"{FOLDER}/{block}", {"codes": (codes := labels.codes[blocks.rows(block)])})
            return codes

        for codes in blocks.each(write):
            clustered = codes[codes >= 0]
            np.add.at(sizes, clustered, 1)
            starts.append(starts[-1] + len(clustered))
        records.write(f"{FOLDER}/clusters", {"sizes": sizes})
        if not runner.all_agree(partial(records.has, f"{FOLDER}/clusters")):
            raise RunError(
                f"a worker cannot see {scratch.root}; put the scratch folder (--scratch) "
                "on storage that all workers share."
            )
        yield Members(blocks, records, tuple(starts), len(sizes))
    finally:
        records.remove(FOLDER)
