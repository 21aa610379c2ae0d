"""Converting a table to a matrix of floats that any task can read."""

import itertools
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs.limits import check_row_limit
from disco_dist.inputs.matrices.matrix import MemoryMatrix, SeekableMatrix
from disco_dist.inputs.matrices.staging import StackedMatrix, stage
from disco_dist.inputs.tables.table import Table, TablePortion
from disco_dist.inputs.tables.table_points import TableConversion
from disco_dist.storage.groups import write_attributes
from disco_dist.storage.location import Location


def table_matrix(
    table: Table,
    conversion: TableConversion,
    blocks: Iterator[Array],
    scratch: Callable[[], Location],
    client: Any,
    for_workers: bool,
) -> SeekableMatrix:
    first = next(blocks)
    blocks = itertools.chain([first], blocks)
    if table.is_in_memory and not for_workers:
        points, start = np.empty((table.n_rows or 0, first.shape[1]), first.dtype), 0
        for block in blocks:
            points[start : start + len(block)] = block
            start += len(block)
        return MemoryMatrix(table.name, points)
    location = scratch()
    if table.portions and conversion.is_settled:
        write_attributes(location / "parts", {})
        # Workers may not see the table, and a bad value's message needs its row. Reading it here settles both.
        with (
            suppress(InputError),
            Runner.before_plan(client) as runner,
        ):
            if runner.all_agree((location / "parts").exists):
                return _stage_by_tasks(table, conversion, location / "parts", runner)
    return stage(table.name, blocks, location / "whole")


def _stage_by_tasks(table: Table, conversion: TableConversion, location: Location, runner: Runner) -> StackedMatrix:
    staged = runner.map("Converting points", _stage_portion, (table.name, conversion, location), table.portions)
    sizes = dict(filter(None, staged))
    check_row_limit(sum(sizes.values()), table.name)
    return StackedMatrix.of(table.name, location, sizes)


def _stage_portion(shared: tuple[str, TableConversion, Location], portion: TablePortion) -> tuple[str, int] | None:
    """Under a name of its own, since the task may run twice. Returns that and its rows, if it has any."""
    (name, conversion, folder), part = shared, uuid.uuid4().hex
    blocks = conversion.blocks(portion.batches(conversion.positions))
    if (first := next(blocks, None)) is None:
        return None
    return part, stage(name, itertools.chain([first], blocks), folder / part).shape[0]
