"""The points in blocks but without a tree, which is all that the classic indices need."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

from disco_dist.execution.resources import active_client, measure
from disco_dist.execution.runner import Runner
from disco_dist.geometry import Geometry
from disco_dist.inputs import open_points
from disco_dist.plan import Plan, make_plan
from disco_dist.settings import Settings
from disco_dist.stages import partition, preflight, workspace
from disco_dist.stages.job import Job
from disco_dist.stages.scan import scan
from disco_dist.storage.scratch import Scratch


@contextmanager
def open_blocks(
    X: Any, options: Mapping[str, Any], scratch: Scratch, on_plan: Callable[[Plan], None]
) -> Iterator[tuple[Job, Runner]]:
    """`options` are those of `build_tree`. The blocks last as long as `scratch`."""
    settings = Settings(**{field.name: options[field.name] for field in fields(Settings) if field.name in options})
    settings = replace(settings, min_points=1, method="exact")  # no neighbours are searched
    client = active_client(options.get("client"))
    resources = measure(client, options.get("memory_limit"))
    if client is not None:
        preflight.check_versions(client)
    names = ("columns", "label_column", "allow_missing_chunks")
    reading: dict[str, Any] = {name: options[name] for name in names if name in options}
    reading |= Geometry(settings.metric).reading
    source = open_points(X, scratch=scratch.fresh, for_workers=client is not None, **reading)
    plan = make_plan(source, settings, resources, options.get("block_size"))
    on_plan(plan)
    records = workspace.open_records(plan, source, client, scratch.fresh)
    with workspace.runner_for(plan, client) as runner:
        scanned = scan(source, settings, plan.layout, runner)
        dimensions = scanned.geometry.dimensions(source.shape[1])
        job = Job(records, settings, scanned.geometry, dimensions, plan.kd_tree, plan.list_width, resources.threads)
        yield partition.partition(job, source, scanned, plan.layout, runner), runner
