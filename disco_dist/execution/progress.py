"""Progress: log lines, or a bar per stage when the command line is on a terminal."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING

from disco_dist.errors import logger

if TYPE_CHECKING:
    from rich.progress import Progress

SECONDS_BETWEEN_LINES = 30


class _Counter:
    """The tasks of one stage, with a log line now and then."""

    def __init__(self, title: str) -> None:
        self.title, self.total, self._done = title, 0, 0
        self.started = self._reported = time.monotonic()

    def advance(self) -> None:
        self._done += 1
        if time.monotonic() - self._reported > SECONDS_BETWEEN_LINES:
            self._reported = time.monotonic()
            logger.info("%s: %d of %d tasks", self.title, self._done, self.total)


_bars: "Progress | None" = None
_current = ContextVar[_Counter | None]("stage", default=None)


@contextmanager
def stage(title: str, total: int = 0) -> Iterator[Callable[[], None]]:
    """Yield a function to call as each of `total` tasks ends.

    Stages of one title share a bar. Those inside a stage of their own title share its log line too.
    """
    if _bars is not None and total:
        _bars.start()
        if all(bar.description != title for bar in _bars.tasks):
            _bars.add_task(title, total=0)
        bar = next(bar for bar in _bars.tasks if bar.description == title)
        _bars.update(bar.id, total=(bar.total or 0) + total)
        yield partial(_bars.advance, bar.id)
        return
    outer = _current.get()
    counter = outer if outer is not None and outer.title == title else _Counter(title)
    counter.total += total
    with _current.set(counter):
        yield counter.advance
    if counter is not outer and (total := counter.total):
        logger.info("%s: %d task%s in %.1f s", title, total, "s" * (total != 1), time.monotonic() - counter.started)


@contextmanager
def on_stderr() -> Iterator[None]:
    """Show the log and the progress: with bars on a terminal, and as timestamped lines elsewhere."""
    global _bars
    handler: logging.Handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.highlighter import NullHighlighter
        from rich.logging import RichHandler
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
        _bars = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
        handler = RichHandler(
            console=_bars.console, highlighter=NullHighlighter(), show_time=False, show_level=False, show_path=False
        )
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        end_bars()
        logger.removeHandler(handler)
        logger.setLevel(level)


def end_bars() -> None:
    """Leave the bars on the screen as they are, so that what is printed next comes below them."""
    global _bars
    if _bars is not None and _bars.tasks:
        _bars.stop()
    _bars = None
