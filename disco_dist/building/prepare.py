"""Everything before the costly work: open the input, check the labels against it, fit the space, and plan."""

from dataclasses import dataclass
from functools import partial

from disco_dist.building import preflight
from disco_dist.building.plan import Plan, make_plan
from disco_dist.execution.budget import check_whole
from disco_dist.execution.process import retried
from disco_dist.execution.resources import Resources, active_client, measure
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.inputs.matrices.matrix_points import MatrixPoints
from disco_dist.lazy import distributed
from disco_dist.metrics import Metric
from disco_dist.options import Options, Settings
from disco_dist.reading import Input, open_source
from disco_dist.space.space import Space
from disco_dist.storage.scratch import Scratch


@dataclass(frozen=True)
class Prepared:
    source: PointSource
    space: Space
    plan: Plan
    client: "distributed.Client | None"
    is_working: bool = False  # the source is in working coordinates, and has been checked

    def runner(self) -> Runner:
        at_once = None if self.client is not None else self.plan.tasks_at_once
        return Runner(self.client, cache_bytes=self.plan.cache_bytes, at_once=at_once)


def prepare(given: Input, options: Options, staging: Scratch, resources: Resources | None = None) -> Prepared:
    """Input that tasks cannot read in place is copied to `staging`. With `resources`, no cluster is contacted."""
    client, open_runner = None, None
    if resources is None:
        client = active_client(options["client"])
        resources, open_runner = measure(client, options["memory_limit"]), partial(Runner.before_plan, client)
    if client is not None:
        preflight.check_versions(client)
    if open_runner is not None:
        preflight.check_device(options["device"], client)
    source = retried(partial(open_source, given, options, staging, for_workers=client is not None))
    if given.held_per_row is not None:
        check_whole(source.shape[0], resources, given.held_per_row)
    space = retried(partial(Space.fit, source, Settings.of(options), open_runner))
    if given.needs_coordinates:
        space.metric.check_coordinates(given.needs_coordinates)
    # Distances that are not kept, and that no search reorders, can stay where they are.
    is_borrowed = not space.metric.keeps_points and isinstance(source, MatrixPoints) and source.is_view
    is_borrowed &= not resources.workers and options["store"] is None and options["block_size"] is None
    return Prepared(source, space, retried(partial(make_plan, source, space, options, resources, is_borrowed)), client)


def prepare_working(source: PointSource, metric: Metric, options: Options) -> Prepared:
    """Plan a search among points that are in working coordinates already. Rows with NaN are left out."""
    client, space = active_client(options["client"]), Space(metric, source.shape[1], omits_rows=True)
    preflight.check_device(options["device"], client)
    plan = make_plan(source, space, options, measure(client, options["memory_limit"]))
    return Prepared(source, space, plan, client, is_working=True)
