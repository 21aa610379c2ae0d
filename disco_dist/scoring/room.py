"""Where the tasks of one labelling run, and where they leave their records."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from disco_dist.errors import StoreError
from disco_dist.execution.runner import Runner
from disco_dist.options import PathOption
from disco_dist.storage.groups import check_permission
from disco_dist.storage.records import WORK, MemoryRecords, Records, StoredRecords
from disco_dist.storage.scratch import Scratch
from disco_dist.storage.tree_store import ROUTES

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger("disco_dist")

MARK = f"{WORK}/mark"


class ScoringRoom(NamedTuple):
    records: Records
    scratch: Scratch  # they last as long as it does
    runner: Callable[[], Runner]

    def clear(self) -> None:
        self.scratch.remove()
        if isinstance(self.records, MemoryRecords):
            self.records.held.clear()


def find_room(tree: Records, client: "Client | None", folder: PathOption, at_once: int) -> ScoringRoom:
    """The scratch folder, or else the tree's own store if the workers share only that."""
    scratch, on_threads = Scratch.inside(folder), partial(Runner, at_once=at_once)
    if not isinstance(tree, StoredRecords):
        return ScoringRoom(MemoryRecords(), scratch, on_threads)
    if client is not None:
        for shared in (scratch, Scratch.inside(tree.root)):
            with suppress(StoreError):
                check_permission(shared.root)
                (records := StoredRecords(shared.fresh())).write(MARK, {"mark": np.ones(1)})
                if Runner(client).all_agree(partial(_sees, tree, records)):
                    return ScoringRoom(records, shared, partial(Runner, client))
            shared.remove()
        logger.warning("Scoring in this process, since the workers share no scratch folder (--scratch) with it.")
    return ScoringRoom(StoredRecords(scratch.fresh()), scratch, on_threads)


def _sees(tree: Records, records: Records) -> bool:
    return tree.has(f"{ROUTES}/0") and records.has(MARK)
