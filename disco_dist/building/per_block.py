"""Stages that write one record for each block, and so resume where they stopped."""

from disco_dist.building.search.interface import BlockStage, Search
from disco_dist.execution.runner import Runner


def run_per_block(search: Search, runner: Runner, *stages: BlockStage) -> None:
    """For each block one task, which does those of the stages that have no record for it yet."""
    finished = [search.blocks.records.finished(stage.folder(search)) for stage in stages]
    waiting = [block for block in search.blocks.numbers if not all(str(block) in done for done in finished)]
    runner.map(" and ".join(stage.title for stage in stages).capitalize(), _run_stages, (search, stages), waiting)


def run_in_turn(search: Search, runner: Runner, *stages: BlockStage) -> None:
    """Each stage waits until the one before is done for all the blocks."""
    for stage in stages:
        run_per_block(search, runner, stage)


def _run_stages(shared: tuple[Search, tuple[BlockStage, ...]], block: int) -> None:
    search, stages = shared
    for stage in stages:
        if stage is stages[-1] or not search.blocks.records.has(f"{stage.folder(search)}/{block}"):
            stage.task(search, block)
