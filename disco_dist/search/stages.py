"""Stages that run one task per block."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from disco_dist.blocks import Blocks
from disco_dist.execution.runner import Runner
from disco_dist.kernels.lists import Lists


class BlockStage(NamedTuple):
    """A stage whose task writes the record `folder/BLOCK` for each block, so that it resumes where it stopped."""

    title: str
    task: Callable[[int], None]
    folder: str


def lists_stage(blocks: Blocks, find: Callable[[int], Lists], keeps_distances: bool = True) -> BlockStage:
    """The stage that writes the neighbour lists which `find` gives for a block."""
    return BlockStage("neighbours", partial(_write_lists, blocks, find, keeps_distances), blocks.lists_folder)


def _write_lists(blocks: Blocks, find: Callable[[int], Lists], keeps_distances: bool, block: int) -> None:
    lists = find(block)
    record = vars(lists) | {"core": lists.distances[:, blocks.settings.min_points - 1].copy()}
    record["distances"] = lists.distances if keeps_distances else lists.distances[:0].copy()
    blocks.records.write(f"{blocks.lists_folder}/{block}", record, paged=["core"])


def run_per_block(blocks: Blocks, runner: Runner, *stages: BlockStage) -> None:
    """Run one task per block, which does those of the stages that have no record for it yet."""
    finished = [blocks.records.finished(stage.folder) for stage in stages]
    waiting = [block for block in blocks.numbers if not all(str(block) in done for done in finished)]
    runner.map(" and ".join(stage.title for stage in stages).capitalize(), _run_stages, (blocks, stages), waiting)


def _run_stages(shared: tuple[Blocks, tuple[BlockStage, ...]], block: int) -> None:
    blocks, stages = shared
    for stage in stages:
        if stage is stages[-1] or not blocks.records.has(f"{stage.folder}/{block}"):
            stage.task(block)
