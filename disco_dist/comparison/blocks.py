"""The points in blocks but without a tree, which is all that the classic indices need."""

from collections.abc import Iterator
from contextlib import contextmanager

from disco_dist.execution.runner import Runner
from disco_dist.options import Options, with_defaults
from disco_dist.prepare import Input, prepare
from disco_dist.stages import partition, workspace
from disco_dist.stages.job import Job
from disco_dist.stages.scan import scan
from disco_dist.storage.scratch import Scratch


@contextmanager
def open_blocks(given: Input, options: Options, scratch: Scratch) -> Iterator[tuple[Job, Runner]]:
    """The blocks last as long as `scratch`."""
    prepared = prepare(given, with_defaults(options, min_points=1, method="exact"), scratch)  # nothing is searched
    source, settings, plan, client = prepared.source, prepared.settings, prepared.plan, prepared.client
    records = workspace.open_records(plan, source, client, scratch.fresh)
    with workspace.runner_for(plan, client) as runner:
        scanned = scan(source, settings, plan.layout, runner)
        dimensions = scanned.geometry.dimensions(source.shape[1])
        job = Job(
            records, settings, scanned.geometry, dimensions, plan.kd_tree, plan.list_width, plan.resources.threads
        )
        yield partition.partition(job, source, scanned, plan.layout, runner), runner
