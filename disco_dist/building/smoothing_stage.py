"""Smooth the points by tasks over the blocks of a first search, and hand them on as the input of the tree's own."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats, end_to_end
from disco_dist.blocks import Blocks
from disco_dist.building.built import Built
from disco_dist.building.partition import partition
from disco_dist.building.plan import Layout, make_plan
from disco_dist.building.prepare import Prepared
from disco_dist.building.scan import Scan, scan
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.kernels import threads
from disco_dist.metrics import Euclidean
from disco_dist.options import Options, with_defaults
from disco_dist.search.stages import BlockStage, run_per_block
from disco_dist.space.smoothing import STEPS, Components, after_last_step, neighbour_count, neighbour_means
from disco_dist.space.space import Space
from disco_dist.sparse_rows import as_fields
from disco_dist.storage.records import WORK, MemoryRecords, Records
from disco_dist.storage.stored_records import StoredRecords
from disco_dist.storage.tree_store import SMOOTHING_POINTS, SMOOTHING_VALUES

TITLE = "Smoothing"
LAYOUT = f"{WORK}/smoothed-layout"
SAMPLE_ROWS, SAMPLE_VALUES, VALUES_AT_ONCE = 20_000, 1 << 22, 1 << 20
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class SmoothedPoints(PointSource):
    """The smoothed points in input order, with NaN for an omitted row."""

    records: Records
    n_blocks: int

    def read(self, start: int, stop: int) -> Array:
        points = np.full((stop - start, self.shape[1]), np.nan)
        names = [f"{_folder(STEPS)}/{block}" for block in range(self.n_blocks)]
        block_bytes = 8 * self.shape[0] * self.shape[1] // self.n_blocks + 2
        for rows, values in self.records.each(
            lambda name: self.records.view(name, "rows", "values"), names, block_bytes
        ):
            wanted = slice(*np.searchsorted(rows, np.array([start, stop], rows.dtype)))
            points[rows[wanted] - start] = values[wanted]
        return points


def smooth(
    prepared: Prepared, scanned: Scan, begun: Built, options: Options, runner: Runner
) -> tuple[Prepared, Scan, Built]:
    """The three that were given, but for the smoothed points. The plan of `prepared` is that of the first search."""
    records, build = begun.blocks.records, begun.manifest.build
    own = (
        replace(records, root=records.root / WORK / build["id"], build="")
        if isinstance(records, StoredRecords)
        else MemoryRecords()
    )
    search = prepared.plan.search.with_blocks(records=own, metric=scanned.space.metric)
    search = search.with_blocks(
        starts=partition(search.exact, prepared.source, scanned, Layout(**build["layout"]), runner)
    )
    search, stages_left = search.find_neighbours(runner)
    run_per_block(blocks := search.blocks, runner, *stages_left)
    _take_steps(blocks, records, runner)

    width = own.view(f"{_folder(STEPS)}/0", "values")[0].shape[1]
    source = SmoothedPoints(
        own, len(blocks.numbers), shape=(prepared.source.shape[0], width), dtype=np.dtype(np.float64)
    )
    space = Space(Euclidean(), width, omits_rows=True)
    options = with_defaults(options, method=search.method, smooth=False)
    plan = make_plan(source, space, options, prepared.plan.resources)
    if not records.had(LAYOUT):  # a run that resumes may have other resources
        records.write(LAYOUT, {name: np.array([value]) for name, value in asdict(plan.layout).items()})
    plan = replace(plan, layout=Layout(*(value.item() for value in records.read(LAYOUT, *asdict(plan.layout)))))
    prepared = Prepared(source, space, plan, prepared.client)
    scanned = scan(prepared, runner)
    described = {
        "exponent": scanned.space.metric.exponent,
        "width": width,
        "block_sizes": np.diff(blocks.starts).tolist(),
    }
    manifest = replace(begun.manifest, smoothing=described, build=build | {"layout": asdict(plan.layout)})
    return prepared, scanned, Built.begun(records, manifest, plan)


def _folder(step: int) -> str:
    return f"{WORK}/step-{step}"


def _take_steps(blocks: Blocks, kept: Records, runner: Runner) -> None:
    """Step 0 is the projection. Each step removes the one before, so a run resumes from the last that is whole."""
    whole = [step for step in range(STEPS + 1) if len(blocks.records.finished(_folder(step))) == len(blocks.numbers)]
    if not whole:
        rows, points = end_to_end(runner.map(TITLE, _sample, blocks, blocks.numbers))
        components = Components.fit(points[np.argsort(rows)])
        run_per_block(blocks, runner, BlockStage(TITLE, partial(_project, blocks, components), _folder(0)))
    for step in range(max(whole, default=0) + 1, STEPS + 1):
        run_per_block(blocks, runner, BlockStage(TITLE, partial(_step, blocks, kept, step), _folder(step)))
        blocks.records.remove(_folder(step - 1))


def _sample(blocks: Blocks, block: int) -> tuple[Array, Any]:
    """Rows chosen by their number alone, so that the blocks change nothing, and in no step with any period."""
    rows, share = blocks.rows(block), min(SAMPLE_ROWS, SAMPLE_VALUES // blocks.row_values + 100) / blocks.n_points
    chosen = np.flatnonzero(rows * GOLDEN_RATIO % 1 < share)
    return rows[chosen], blocks.points(block)[chosen]


def _project(blocks: Blocks, components: Components, block: int) -> None:
    points = blocks.points(block)
    values = np.empty((len(points), components.axes.shape[1]))
    for rows in threads.slices(len(points), max(1, VALUES_AT_ONCE // blocks.row_values)):
        values[rows] = blocks.metric.unscaled(components.of(points[rows]))
    blocks.records.write(f"{_folder(0)}/{block}", {"values": values})


def _step(blocks: Blocks, kept: Records, step: int, block: int) -> None:
    def before(other: int) -> Floats:
        return blocks.records.view(f"{_folder(step - 1)}/{other}", "values")[0]

    neighbours = np.ascontiguousarray(blocks.neighbours(block)[:, : neighbour_count(blocks.n_points)])
    parts = blocks.each(lambda other: (blocks.starts[other], before(other)))
    record: dict[str, Array] = {"values": neighbour_means(neighbours, before(block).shape[1], parts)}
    if step == STEPS:
        kept.write(
            f"{SMOOTHING_POINTS}/{block}", as_fields(blocks.points(block)) | {"rows": (rows := blocks.rows(block))}
        )
        kept.write(f"{SMOOTHING_VALUES}/{block}", {"points": before(block)})
        order = np.argsort(rows)
        record = {"values": after_last_step(record["values"], blocks.metric)[order], "rows": rows[order]}
    blocks.records.write(f"{_folder(step)}/{block}", record)
