"""The records and the runner that a plan calls for."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.plan import Plan
from disco_dist.stages import preflight
from disco_dist.storage.location import Location
from disco_dist.storage.records import MemoryRecords, Records, StoredRecords

if TYPE_CHECKING:
    from distributed import Client


def open_records(
    plan: Plan,
    source: PointSource,
    client: "Client | None",
    fresh: Callable[[], Location],
    store: Location | None = None,
) -> Records:
    """In `store` if there is one; otherwise in memory if the run fits, or else in a `fresh` scratch folder."""
    if store is None and plan.fits_in_memory:
        return MemoryRecords()
    records = StoredRecords(store or fresh())
    if client is not None:
        preflight.check_access(client, records, source)
    return records


def runner_for(plan: Plan, client: "Client | None") -> Runner:
    return Runner(client, cache_bytes=plan.cache_bytes, at_once=None if client is not None else plan.tasks_at_once)
