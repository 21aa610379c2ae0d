"""Progress: log lines always, and a bar per stage when the command line is on a terminal."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

logger = logging.getLogger("disco_dist")

SECONDS_BETWEEN_LINES = 30


class _Log:
    def __init__(self, title: str, total: int = 0) -> None:
        self.title, self.total, self._done = title, total, 0
        self._started = self._reported = time.monotonic()

    def advance(self) -> None:
        self._done += 1
        if time.monotonic() - self._reported > SECONDS_BETWEEN_LINES:
            self._reported = time.monotonic()
            logger.info("%s: %d of %d tasks", self.title, self._done, self.total)

    def finish(self) -> None:
        seconds = time.monotonic() - self._started
        logger.info("%s: %d task%s in %.1f s", self.title, self.total, "s" * (self.total != 1), seconds)


_displays: list["Progress"] = []
_phase = ContextVar[_Log | None]("phase", default=None)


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
    if (log := _phase.get()) is not None and log.title == title:
        log.total += total
        yield log.advance
        return
    log = _Log(title, total)
    yield log.advance
    log.finish()


@contextmanager
def phase(title: str) -> Iterator[None]:
    """Stages of this title, of which there may be dozens, are logged as one."""
    before = _phase.set(log := _Log(title))
    try:
        yield
    finally:
        _phase.reset(before)
    if log.total:
        log.finish()
