"""Everything before the costly work: open the input, check the labels against it, and plan."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from disco_dist.building import preflight
from disco_dist.building.budget import check_whole, tuning_bytes_per_row
from disco_dist.building.given_distances import check_distances
from disco_dist.building.plan import Plan, make_plan
from disco_dist.building.reduction import reduced
from disco_dist.errors import InputError
from disco_dist.execution.resources import Resources, active_client, measure
from disco_dist.execution.runner import Runner
from disco_dist.geometry import Geometry
from disco_dist.inputs import FileOptions, Labellings, PointSource, check_pairing, open_points
from disco_dist.inputs.matrices.matrix_points import MatrixPoints
from disco_dist.options import Options
from disco_dist.settings import Settings
from disco_dist.storage.scratch import Scratch

if TYPE_CHECKING:
    from distributed import Client

SPARSE_METRICS = ("euclidean", "cosine", "manhattan")

logger = logging.getLogger("disco_dist")


@dataclass(frozen=True)
class Input:
    """The user's points, and what is known about their labels."""

    points: Any
    label_column: str | Sequence[str] | None = None  # of the points' own table
    labellings: Labellings | None = None
    needs_whole: bool = False  # the caller will tune on the whole dendrogram
    needs_coordinates: str = ""  # what the caller will run that takes dense ones
    origins: Sequence[int] | None = None  # those of earlier points, to shift these alike
    fewer_min_points: tuple[int, ...] = ()  # for further trees from the same neighbour lists


@dataclass(frozen=True)
class Prepared:
    source: PointSource
    settings: Settings
    plan: Plan
    client: "Client | None"
    is_in_working_coordinates: bool  # as a tree's own points are
    fewer_min_points: tuple[int, ...]

    def runner(self) -> Runner:
        at_once = None if self.client is not None else self.plan.tasks_at_once
        return Runner(self.client, cache_bytes=self.plan.cache_bytes, at_once=at_once)


def file_options(options: Options) -> FileOptions:
    client = active_client(options["client"])
    return FileOptions(options["encoding"], options["file_order"], options["allow_missing_chunks"], client=client)


def prepare(
    given: Input | PointSource, options: Options, staging: Scratch, resources: Resources | None = None
) -> Prepared:
    """Input that tasks cannot read in place is copied to `staging`. With `resources`, no cluster is contacted."""
    client, is_dry_run = None, resources is not None
    if resources is None:
        client = active_client(options["client"])
        resources = measure(client, options["memory_limit"])
    if client is not None:
        preflight.check_versions(client)
    source = open_source(given, options, staging, for_workers=client is not None) if isinstance(given, Input) else given
    if isinstance(given, Input) and given.needs_whole:
        check_whole(source.shape[0], resources, tuning_bytes_per_row(1 + len(given.fewer_min_points)))
    settings = Settings(**{name: options[name] for name in Settings.__annotations__})  # type: ignore[literal-required]
    if isinstance(given, Input):
        open_runner = None if is_dry_run else partial(Runner.before_plan, client)
        _check_kind(source, settings, given.needs_coordinates)
        source = reduced(source, settings, open_runner)
        if Geometry(settings.metric).is_given:
            check_distances(source, open_runner)
    # No search reorders distances, so they can stay where they are.
    is_borrowed = Geometry(settings.metric).is_given and isinstance(source, MatrixPoints) and source.is_view
    is_borrowed &= not resources.workers and options["store"] is None and options["block_size"] is None
    plan = make_plan(source, settings, resources, options["block_size"], is_borrowed)
    return Prepared(source, settings, plan, client, source is given, getattr(given, "fewer_min_points", ()))


def _check_kind(source: PointSource, settings: Settings, needs_coordinates: str) -> None:
    geometry, is_sparse = Geometry(settings.metric), bool(source.values_per_row) and settings.pca is None
    if source.values_per_row and geometry.is_given:
        raise InputError(
            "points is a sparse graph of neighbours, which lacks the edges between clusters that DISCO measures; "
            "pass the points themselves, or all their distances."
        )
    if is_sparse and settings.metric not in SPARSE_METRICS:
        raise InputError(f"sparse points take the metrics {', '.join(SPARSE_METRICS)}, and not {settings.metric!r}.")
    if settings.method == "approximate" and not geometry.is_spatial:
        raise InputError(f"metric {settings.metric!r} has only the exact method.")
    if needs_coordinates:
        check_coordinates(needs_coordinates, geometry, is_sparse)


def check_coordinates(what: str, geometry: Geometry, is_sparse: bool) -> None:
    if is_sparse:
        raise InputError(f"{what} takes dense points; reduce these with --pca (pca=), or leave it out.")
    if not geometry.is_spatial:
        raise InputError(f"{what} takes coordinates, which metric {geometry.metric!r} does not have; leave it out.")


def open_source(given: Input, options: Options, staging: Scratch, *, for_workers: bool) -> PointSource:
    geometry, labellings = Geometry(options["metric"]), given.labellings or Labellings.of()
    source = open_points(
        given.points,
        scratch=staging.fresh,
        for_workers=for_workers,
        columns=options["columns"],
        exclude_columns=options["exclude_columns"],
        label_column=given.label_column,
        labellings=labellings,
        files=file_options(options),
        may_translate=not (geometry.on_sphere or geometry.is_given),
        origins=given.origins,
        may_be_distances=geometry.is_given,
        on_globe=geometry.on_globe,
    )
    for name, labels in labellings.items():
        check_pairing(labels, source.shape[0], source.row_order, source.index, name)
    if order := source.row_order:
        logger.warning(
            "Rows are numbered as Dask reads %s; for the order of pandas and Arrow, pass --file-order alphabetical.",
            order.folder,
        )
    return source
