"""The order of the stages, and whether a store is reused, continued or begun anew."""

import logging
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from itertools import accumulate, pairwise

from disco_dist.arrays import Floats
from disco_dist.errors import DamagedError, StoreError
from disco_dist.execution.resources import own_threads
from disco_dist.execution.runner import Runner
from disco_dist.geometry import Geometry
from disco_dist.inputs import PointSource
from disco_dist.kernels import threads
from disco_dist.kernels.dendrogram import Dendrogram
from disco_dist.plan import Layout, Plan
from disco_dist.settings import Settings
from disco_dist.stages import audit, graph, hierarchy, integrity, partition
from disco_dist.stages.job import Job
from disco_dist.stages.scan import Scan, scan
from disco_dist.storage import tree_store
from disco_dist.storage.groups import remove
from disco_dist.storage.location import Location
from disco_dist.storage.lock import exclusive
from disco_dist.storage.records import Records, StoredRecords
from disco_dist.storage.scratch import Scratch
from disco_dist.storage.tree_store import Manifest
from disco_dist.version import __version__

logger = logging.getLogger("disco_dist")


@dataclass(frozen=True)
class Built:
    records: Records
    manifest: Manifest
    dendrogram: Dendrogram
    core: Floats

    @property
    def job(self) -> Job:
        manifest = self.manifest
        settings = Settings(**manifest.settings)
        geometry = Geometry(settings.metric, manifest.exponent)
        starts = (0, *accumulate(manifest.block_sizes))
        dimensions = geometry.dimensions(manifest.shape[1])
        return Job(self.records, settings, geometry, dimensions, starts=starts, effort=manifest.effort)


@contextmanager
def claimed(location: Location, overwrite: bool) -> Iterator[Scratch]:
    """Lock a tree store, and yield room inside it for staging input."""
    with suppress(DamagedError):
        tree_store.read_manifest(location)  # before the lock, which would leave a file in someone else's folder
    with exclusive(location):
        try:
            earlier = tree_store.read_manifest(location)
        except DamagedError as error:
            _give_up(error, is_kept=tree_store.was_finished(location) and not overwrite)
            earlier = None
        if earlier is None:
            tree_store.write_manifest(location, Manifest())
        remove(location / tree_store.STAGING)
        yield Scratch(location / tree_store.STAGING)


def _give_up(damage: DamagedError, is_kept: bool) -> None:
    """A finished tree is not rebuilt unasked."""
    if is_kept:
        raise DamagedError(f"{damage} Rebuild it with overwrite=True (--overwrite).") from damage
    logger.warning("%s Building it anew.", damage)


def open_stored(location: Location) -> Built:
    manifest = tree_store.verified_manifest(location)
    records = StoredRecords(location, manifest.build["id"])
    return Built(records, manifest, *hierarchy.read_hierarchy(records))


def build_temporary(source: PointSource, settings: Settings, plan: Plan, records: Records, runner: Runner) -> Built:
    scanned = scan(source, settings, plan.layout, runner)
    manifest = _begin(source, settings, scanned, plan)
    return _run_stages(source, scanned, plan, manifest, records, runner)


def build_stored(
    source: PointSource, settings: Settings, plan: Plan, location: Location, overwrite: bool, runner: Runner
) -> Built:
    """The caller holds the store's lock."""
    scanned = scan(source, settings, plan.layout, runner)
    manifest, earlier = _begin(source, settings, scanned, plan), tree_store.read_manifest(location) or Manifest()
    difference = _difference(earlier, manifest, settings.method == "auto")
    if earlier.complete and difference and not overwrite:
        raise StoreError(
            f"{location} holds a tree built {difference}; use another store, or rebuild this one with "
            "overwrite=True (--overwrite)."
        )
    try:
        if earlier.complete and not difference:
            built = open_stored(location)
            if overwrite:  # damage that showed only while scoring would fail every run, and never be mended
                integrity.check_tree(built.job, location, runner)
            logger.info("Reusing the tree in %s", location)
            return replace(built, manifest=replace(earlier, columns=manifest.columns, row_order=manifest.row_order))
        if not difference and _can_continue(earlier, manifest, plan):
            logger.info("Continuing the unfinished tree in %s", location)
            built = _build_and_seal(source, scanned, plan, earlier, location, runner)
            integrity.check_tree(built.job, location, runner)  # the stages that were left need not have read it all
            return built
    except DamagedError as error:
        _give_up(error, is_kept=earlier.complete and not overwrite)
    tree_store.restart(location, manifest)
    return _build_and_seal(source, scanned, plan, manifest, location, runner)


def _begin(source: PointSource, settings: Settings, scanned: Scan, plan: Plan) -> Manifest:
    return Manifest(
        settings=asdict(replace(settings, method=plan.method)),
        fingerprint=scanned.fingerprint,
        shape=list(source.shape),
        columns=None if source.columns is None else list(source.columns),
        row_order=None if source.row_order is None else list(source.row_order),
        exponent=scanned.geometry.exponent,
        build={"id": uuid.uuid4().hex, "version": __version__, "layout": asdict(plan.layout)},
    )


def _difference(earlier: Manifest, wanted: Manifest, any_method: bool) -> str:
    if earlier.fingerprint != wanted.fingerprint:
        return "from other points"
    # The scan has already applied nan_policy, and an exact tree has no seed.
    names = ["min_points", "metric"]
    names += [] if any_method and earlier.complete and earlier.settings["method"] == "exact" else ["method"]
    names += ["random_state"] if earlier.settings["method"] == "approximate" else []
    changed = [name for name in names if earlier.settings[name] != wanted.settings[name]]
    return f"with {changed[0]}={earlier.settings[changed[0]]!r}" if changed else ""


def _can_continue(earlier: Manifest, wanted: Manifest, plan: Plan) -> bool:
    """The cluster may have changed size since, so any earlier blocks will do if they fit."""
    same_release = earlier.build["version"] == wanted.build["version"]
    return bool(same_release and earlier.build["layout"]["block_size"] <= plan.largest_block)


def _build_and_seal(
    source: PointSource, scanned: Scan, plan: Plan, manifest: Manifest, location: Location, runner: Runner
) -> Built:
    records = StoredRecords(location, manifest.build["id"])
    built = _run_stages(source, scanned, plan, manifest, records, runner)
    hierarchy.write_hierarchy(records, built.dendrogram, built.core)
    return replace(built, manifest=tree_store.seal(location, built.manifest))


def _run_stages(
    source: PointSource, scanned: Scan, plan: Plan, manifest: Manifest, records: Records, runner: Runner
) -> Built:
    geometry = scanned.geometry
    job = Job(
        records,
        Settings(**manifest.settings),
        geometry,
        geometry.dimensions(source.shape[1]),
        plan.kd_tree,
        plan.list_width,
        plan.resources.threads,
    )
    job = partition.partition(job, source, scanned, Layout(**manifest.build["layout"]), runner)
    findings = None
    if job.approximate:
        job, findings = audit.audited_neighbours(job, runner)
    graph.build_graph(job, runner)
    with threads.allow(own_threads()):
        dendrogram, core = hierarchy.build_hierarchy(job, source.shape[0], runner)
    block_sizes = [stop - start for start, stop in pairwise(job.starts)]
    return Built(
        records, replace(manifest, block_sizes=block_sizes, effort=job.effort, audit=findings), dendrogram, core
    )
