"""Stages that write one record for each block, and so resume where they stopped."""

from collections.abc import Callable
from typing import NamedTuple

from disco_dist.building.search.interface import Search
from disco_dist.execution.runner import Runner

Task = Callable[[Search, int], None]


class BlockStage(NamedTuple):
    title: str
    task: Task
    folder: Callable[[Search], str]  # of its records


def run_per_block(search: Search, runner: Runner, *stages: BlockStage) -> None:
    """For each block one task, which does those of the stages that have no record for it yet."""
    finished = [search.blocks.records.finished(stage.folder(search)) for stage in stages]
    waiting = {
        block: [stage.task for stage, done in zip(stages, finished, strict=True) if str(block) not in done]
        for block in search.blocks.numbers
    }
    title = " and ".join(stage.title for stage in stages).capitalize()
    runner.map(title, _run_stages, search, [(block, tasks) for block, tasks in waiting.items() if tasks])


def _run_stages(search: Search, work: tuple[int, list[Task]]) -> None:
    block, tasks = work
    for task in tasks:
        task(search, block)
