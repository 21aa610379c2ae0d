"""Say so when Numba compiles, since a first run would otherwise look stuck; and let Ctrl-C end the wait."""

import gc
import logging
from typing import Any

from numba.core import event

from disco_dist.execution.resources import current_worker
from disco_dist.kernels import threads

TOPIC = "disco-dist-compiling"

_told = False


def tell(_event: object = None) -> None:
    global _told
    if not _told:
        _told = True
        logging.getLogger("disco_dist").info("Compiling kernels for the first time; later runs load them from a cache.")


class Stopped(BaseException):
    """Numba would take an ordinary error for a fault of the kernel, and remember it."""


class _Listener(event.Listener):  # type: ignore[misc]
    sent = False

    def on_start(self, compilation: Any) -> None:
        if threads.asked_to_stop():
            raise Stopped
        # The event fires only on a miss of the disk cache.
        module = str(compilation.data["dispatcher"].py_func.__module__)  # None for generated code
        if not module.startswith(("disco_dist", "pynndescent")):
            return
        tell()
        if not self.sent and (worker := current_worker()):
            self.sent = True
            worker.log_event(TOPIC, None)

    def on_end(self, compilation: Any) -> None:
        pass


class _PausedCollector(event.Listener):  # type: ignore[misc]
    """Compiling makes millions of objects that live on, and looking for garbage among them takes a sixth of its time.

    Numba's lock lets one thread compile at a time.
    """

    depth, was_enabled = 0, True

    def on_start(self, _compilation: Any) -> None:
        if not self.depth:
            self.was_enabled = gc.isenabled()
            gc.disable()
        self.depth += 1

    def on_end(self, _compilation: Any) -> None:
        self.depth -= 1
        if not self.depth and self.was_enabled:
            gc.enable()


event.register("numba:compile", _PausedCollector())  # first, since its end is called even if another's start raises
event.register("numba:compile", _Listener())
