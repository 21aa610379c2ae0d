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
from disco_dist.building.search.interface import PARTITION
from disco_dist.errors import DamagedError
from disco_dist.execution.resources import active_client, holding_a_worker
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.inputs.formats.annotated import variables_of
from disco_dist.options import Options
from disco_dist.storage.branch import Branch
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

    built = _span(replace(begun, search=search), findings, layout.piece_size, runner)
    narrower = tuple(_span_again(built, findings, count, runner) for count in prepared.fewer_min_points)
    return replace(destination.finish(built, runner), narrower=narrower)


def _span(begun: Built, findings: audit.Findings | None, piece_size: int, runner: Runner) -> Built:
    """From the neighbour lists to the dendrogram."""
    search, blocks, n_rows, whole, pieces = begun.search, begun.blocks, begun.manifest.shape[0], None, None
    run_per_block(search, runner, *[NEIGHBOURS] * search.is_local, BLOCK_FORESTS)
    if blocks.in_pieces:
        joining = boruvka.join_fragments(search, runner)
        pieces = asdict(cutting.build_pieces(blocks, joining, piece_size, n_rows, runner))
    else:
        with assembly.cores_by_row(blocks, n_rows) as core:  # meanwhile, since this process mostly waits
            dendrogram = assembly.assemble(blocks, boruvka.join_fragments(search, runner), n_rows)
        whole = Piece(dendrogram, core.result())

    sizes = [stop - start for start, stop in pairwise(blocks.starts)]
    manifest = replace(begun.manifest, block_sizes=sizes, effort=blocks.audit_pass, pieces=pieces)
    if findings is not None:
        errors = audit.known_errors(blocks, findings, runner)
        manifest = replace(manifest, audit=audit.shown(blocks, findings), errors=errors)
    return Built(search, manifest, whole)


def _span_again(built: Built, findings: audit.Findings | None, min_points: int, runner: Runner) -> Built:
    """The whole dendrogram for a smaller min_points, from the same lists."""
    settings, records = replace(built.blocks.settings, min_points=min_points), built.blocks.records
    branch = Branch(records, f"min-points-{min_points}", (PARTITION, built.search.index_folder, audit.ORDERS))
    search = built.search.with_blocks(records=branch, settings=settings, in_pieces=False, shares_lists=True)
    spanned = _span(Built(search, replace(built.manifest, settings=asdict(settings))), findings, 0, runner)
    branch.remove(WORK)
    return replace(spanned, search=search.with_blocks(records=records))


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
        variables=variables_of(as_given(source)),
        origins=list(source.origins or ()),
        sparse=bool(source.values_per_row),
        exponent=scanned.geometry.exponent,
        build={
            "id": uuid.uuid4().hex,
            "version": __version__,
            "layout": asdict(plan.layout),
            "reduction": reduction and reduction.digest(),
        },
        explained=None if reduction is None or not reduction.axes.size else float(reduction.explained.sum()),
    )
