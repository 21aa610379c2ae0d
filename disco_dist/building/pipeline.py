"""The stages of a build, in order."""

import uuid
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import cache
from itertools import pairwise
from typing import Literal

from disco_dist.building import partition, preflight, resume, smoothing_stage
from disco_dist.building.built import Built
from disco_dist.building.plan import Layout
from disco_dist.building.prepare import Prepared, prepare
from disco_dist.building.scan import Scan, scan
from disco_dist.dendrogram import assembly, cutting, forests
from disco_dist.errors import DamagedError, RunError, logger
from disco_dist.execution.resources import active_client, holding_a_worker
from disco_dist.execution.runner import Runner, remote_session
from disco_dist.options import Options, Settings
from disco_dist.reading import Input
from disco_dist.search.stages import run_per_block
from disco_dist.storage.location import Location
from disco_dist.storage.records import WORK, MemoryRecords
from disco_dist.storage.scratch import Scratch
from disco_dist.storage.stored_records import StoredRecords
from disco_dist.storage.tree_store import REDUCTION, Manifest
from disco_dist.version import __version__

LastStage = Literal["partition", "neighbours", "dendrogram"]
Destination = resume.TemporaryTree | resume.StoredTree


def build(given: Input, options: Options, scratch: Scratch) -> tuple[Built, Prepared]:
    """Prepare, then run all the stages. Without a store, what is built lasts as long as `scratch`."""
    asked, options = options, preflight.where_to_run(options, given.points)
    location = None if options["store"] is None else Location.of(options["store"])
    staging = Scratch.inside(options["scratch"]) if location is None else resume.claimed(location, options["overwrite"])
    with staging as staged, holding_a_worker(active_client(options["client"])):
        prepared = prepare(given, options, staged)
        if options["client"] is not asked["client"] and not prepared.plan.fits_in_memory:
            raise RunError(preflight.NO_SCRATCH)
        return run(prepared, options, scratch, location), prepared


def run(
    prepared: Prepared,
    options: Options,
    scratch: Scratch,
    store: Location | None = None,
    last: LastStage = "dendrogram",
) -> Built:
    """Run the stages up to `last`, in a store whose lock the caller holds, or else in memory or `scratch`."""
    logger.info("%s", prepared.plan)
    if prepared.plan.wants_a_gpu:
        _mention_gpus()
    in_memory = store is None and prepared.plan.fits_in_memory
    records = MemoryRecords() if in_memory else StoredRecords(store or scratch.fresh(), is_new=True)
    destination: Destination = resume.TemporaryTree(records)
    if store is not None:
        destination = resume.StoredTree(store, options["overwrite"], options["method"])
    with remote_session(records.is_remote), holding_a_worker(prepared.client), prepared.runner() as runner:
        if prepared.client is not None and isinstance(records, StoredRecords):
            preflight.check_access(prepared.client, records, prepared.source)
        try:
            built = _run_stages(prepared, options, destination, runner, last)
        except DamagedError as damage:
            destination.start_over(damage)
            built = _run_stages(prepared, options, destination, runner, last)
    if last == "dendrogram":
        records.remove(WORK)
    return built


@cache
def _mention_gpus() -> None:
    logger.info("This search can run exactly on a GPU, with device='cuda' (--device cuda).")


def _run_stages(
    prepared: Prepared, options: Options, destination: Destination, runner: Runner, last: LastStage
) -> Built:
    """Run the stages, each of which does only what an earlier run has left undone."""
    scanned = scan(prepared, runner)
    begun = destination.begin(_describe(prepared, scanned, options), prepared.plan, runner)
    if begun.manifest.complete:
        return begun

    if arrays := scanned.space.arrays():
        begun.blocks.records.write(f"{REDUCTION}/0", arrays)
    if options["smooth"]:
        prepared, scanned, begun = smoothing_stage.smooth(prepared, scanned, begun, options, runner)
    with prepared.runner() if options["smooth"] else nullcontext(runner) as runner:
        built = _search_and_join(prepared, scanned, begun, runner, last)
        return destination.finish(built, runner) if last == "dendrogram" else built


def _search_and_join(prepared: Prepared, scanned: Scan, begun: Built, runner: Runner, last: LastStage) -> Built:
    layout, n_rows = Layout(**begun.manifest.build["layout"]), prepared.source.shape[0]
    starts = partition.partition(begun.search.exact, prepared.source, scanned, layout, runner)
    search = begun.search.with_blocks(starts=starts, in_pieces=layout.piece_size > 0 and len(starts) > 2)
    if last == "partition":
        return replace(begun, search=search)

    search, stages_left = search.find_neighbours(runner)
    blocks = search.blocks
    if last == "neighbours":
        run_per_block(blocks, runner, *stages_left)
        return replace(begun, search=search)

    run_per_block(blocks, runner, *stages_left, forests.stage(search))
    whole, pieces = None, None
    if blocks.in_pieces:
        pieces = asdict(cutting.build_pieces(search, layout.piece_size, n_rows, runner))
    else:
        whole = assembly.build_whole(search, n_rows, runner)

    sizes, (audit, errors) = [stop - start for start, stop in pairwise(starts)], search.accuracy(runner)
    manifest = replace(
        begun.manifest, block_sizes=sizes, effort=blocks.audit_pass, pieces=pieces, audit=audit, errors=errors
    )
    return Built(search, manifest, whole)


def _describe(prepared: Prepared, scanned: Scan, options: Options) -> Manifest:
    source, reduction = prepared.source, scanned.space.reduction
    return Manifest(
        settings=asdict(replace(Settings.of(options), method=prepared.plan.search.method)),
        fingerprint=scanned.fingerprint,
        shape=list(source.shape),
        row_order=None if source.row_order is None else list(source.row_order),
        build={
            "id": uuid.uuid4().hex,
            "version": __version__,
            "layout": asdict(prepared.plan.layout),
            "reduction": reduction and reduction.digest(),
        },
        explained=None if reduction is None or not reduction.axes.size else float(reduction.explained.sum()),
        **scanned.space.attributes(),
    )
