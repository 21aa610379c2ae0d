"""The stages, in order."""

import logging
import uuid
from contextlib import ExitStack
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Literal

from disco_dist.building import assembly, boruvka, cutting, partition, preflight, resume
from disco_dist.building.approximate import audit
from disco_dist.building.block_forests import BLOCK_FORESTS
from disco_dist.building.built import Built
from disco_dist.building.neighbours import NEIGHBOURS
from disco_dist.building.per_block import run_in_turn, run_per_block
from disco_dist.building.pieces import Piece
from disco_dist.building.plan import Layout
from disco_dist.building.prepare import Input, Prepared, prepare
from disco_dist.building.reduction import ReducedPoints, as_given
from disco_dist.building.scan import Scan, scan
from disco_dist.errors import DamagedError
from disco_dist.execution.resources import active_client, holding_a_worker
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.options import Options
from disco_dist.storage.location import Location
from disco_dist.storage.records import WORK, MemoryRecords, StoredRecords
from disco_dist.storage.scratch import Scratch
from disco_dist.storage.tree_store import REDUCTION, Manifest
from disco_dist.version import __version__

logger = logging.getLogger("disco_dist")

LastStage = Literal["partition", "neighbours", "dendrogram"]
Destination = resume.TemporaryTree | resume.StoredTree


def run_stages(prepared: Prepared, destination: Destination, runner: Runner, last: LastStage) -> Built:
    """Each stage does only what an earlier run has left undone."""
    source, plan = prepared.source, prepared.plan
    scanned = scan(source, prepared.settings, plan.layout, runner, rescale=not prepared.is_in_working_coordinates)
    begun = destination.begin(_describe(prepared, scanned), plan, runner)
    if begun.manifest.complete:
        return begun

    if isinstance(source, ReducedPoints):
        begun.blocks.records.write(f"{REDUCTION}/0", source.reduction._asdict())
    layout = Layout(**begun.manifest.build["layout"])
    search = partition.partition(begun.search, source, scanned, layout, runner)
    search = search.with_blocks(in_pieces=layout.piece_size > 0 and len(search.blocks.numbers) > 1)
    if last == "partition":
        return replace(begun, search=search)

    findings = None
    if search.blocks.approximate:
        audit.order_first_pass(search, runner)
        while findings is None:
            search = search.with_blocks(audit_pass=audit.latest_pass(search.blocks))
            run_in_turn(search, runner, *search.neighbour_stages(), NEIGHBOURS)
            findings = audit.audit_lists(search, runner)
    if last == "neighbours" or not search.is_local:  # a local forest shares its block's task, and waits for no other
        run_in_turn(search, runner, *search.neighbour_stages(), NEIGHBOURS)
    if last == "neighbours":
        return replace(begun, search=search)

    run_per_block(search, runner, *[NEIGHBOURS] * search.is_local, BLOCK_FORESTS)
    blocks, whole, pieces = search.blocks, None, None
    if blocks.in_pieces:
        joining = boruvka.join_fragments(search, runner)
        pieces = asdict(cutting.build_pieces(blocks, joining, layout.piece_size, source.shape[0], runner))
    else:
        with assembly.cores_by_row(blocks, source.shape[0]) as core:  # meanwhile, since this process mostly waits
            dendrogram = assembly.assemble(blocks, boruvka.join_fragments(search, runner), source.shape[0])
        whole = Piece(dendrogram, core.result())

    sizes = [stop - start for start, stop in pairwise(search.blocks.starts)]
    manifest = replace(begun.manifest, block_sizes=sizes, effort=blocks.audit_pass, pieces=pieces)
    if findings is not None:
        manifest = replace(manifest, audit=findings.shown, errors=audit.known_errors(search.blocks, findings, runner))
    return destination.finish(Built(search, manifest, whole), runner)


def run(
    given: Input | PointSource, options: Options, scratch: Scratch, last: LastStage = "dendrogram"
) -> tuple[Built, Prepared]:
    """Prepare, then run the stages. Without a store, what is built lasts as long as `scratch`."""
    location = None if options["store"] is None or last != "dendrogram" else Location.of(options["store"])
    with ExitStack() as stack:
        if location is None:
            staging = Scratch.inside(options["scratch"])
        else:
            staging = stack.enter_context(resume.claimed(location, options["overwrite"]))
        stack.callback(staging.remove)
        stack.enter_context(holding_a_worker(active_client(options["client"])))
        prepared = prepare(given, options, staging)
        logger.info("%s", prepared.plan)
        in_memory = location is None and prepared.plan.fits_in_memory
        records = MemoryRecords() if in_memory else StoredRecords(location or scratch.fresh())
        if prepared.client is not None and isinstance(records, StoredRecords):
            preflight.check_access(prepared.client, records, as_given(prepared.source))
        destination: Destination = resume.TemporaryTree(records)
        if location is not None:
            destination = resume.StoredTree(location, options["overwrite"], options["method"] == "auto")
        with prepared.runner() as runner:
            try:
                built = run_stages(prepared, destination, runner, last)
            except DamagedError as damage:
                destination.start_over(damage)
                built = run_stages(prepared, destination, runner, last)
        if last == "dendrogram":
            records.remove(WORK)
    return built, prepared


def _describe(prepared: Prepared, scanned: Scan) -> Manifest:
    source, plan = prepared.source, prepared.plan
    reduction = source.reduction if isinstance(source, ReducedPoints) else None
    return Manifest(
        settings=asdict(replace(prepared.settings, method=plan.method)),
        fingerprint=scanned.fingerprint,
        shape=list(as_given(source).shape),
        columns=None if source.columns is None else list(source.columns),
        row_order=None if source.row_order is None else list(source.row_order),
        exponent=scanned.geometry.exponent,
        build={
            "id": uuid.uuid4().hex,
            "version": __version__,
            "layout": asdict(plan.layout),
            "reduction": reduction and reduction.digest(),
        },
        explained=None if reduction is None or not reduction.axes.size else float(reduction.explained.sum()),
    )
