"""Progress: log lines always, and a bar per stage when the command line is on a terminal."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

logger = logging.getLogger("disco_dist")

_displays: list["Progress"] = []


@contextmanager
def bars(console: "Console") -> Iterator[None]:
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    _displays.append(Progress(*columns, console=console, redirect_stdout=False))
    try:
        yield
    finally:
        end_bars()
        _displays.pop()


def end_bars() -> None:
    """Leave the bars so far on the screen, so that what is printed next comes below them."""
    for display in _displays:
        if display.tasks:
            display.stop()
            for task in display.task_ids:
                display.remove_task(task)


@contextmanager
def stage(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yields a function to call as each of `total` steps ends. Stages of one title share a bar."""
    if _displays:
        display = _displays[-1]
        display.start()
        bar = next((task for task in display.tasks if task.description == title), None)
        if bar is None:
            display.add_task(title, total=0)
            bar = display.tasks[-1]
        display.update(bar.id, total=(bar.total or 0) + total)
        yield lambda: display.advance(bar.id)
        return
    started = reported = time.monotonic()
    done = 0

    def advance() -> None:
        nonlocal done, reported
        done += 1
        if done < total and time.monotonic() - reported > 30:
            reported = time.monotonic()
            logger.info("%s: %d of %d tasks", title, done, total)

    yield advance
    logger.info("%s: %d task%s in %.1f s", title, total, "" if total == 1 else "s", time.monotonic() - started)
