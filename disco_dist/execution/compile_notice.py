"""A listener to Numba's compilations, which says why a first run is slow and lets Ctrl-C end the wait."""

import gc
from typing import Any

from numba.core import event

from disco_dist.errors import logger
from disco_dist.execution.resources import current_worker
from disco_dist.kernels import threads

TOPIC = "disco-dist-compiling"

_told = False


def tell(_event: object = None) -> None:
    global _told
    if not _told:
        _told = True
        logger.info("Compiling kernels for the first time; later runs load them from a cache.")


class Stopped(BaseException):
    """The end of a compilation that was asked to stop. Numba would remember an ordinary error as the kernel's fault."""


class _Listener(event.Listener):  # type: ignore[misc]
    """Numba calls it only on a miss of the disk cache, and from one thread at a time."""

    depth, collects, sent = 0, True, False

    def on_start(self, compilation: Any) -> None:
        if not self.depth:
            self.collects = gc.isenabled()
            gc.disable()  # compiling makes millions of objects that live on, and collecting takes a sixth of its time
        self.depth += 1  # before any error, since `on_end` is called even then
        if threads.asked_to_stop():
            raise Stopped
        module = str(compilation.data["dispatcher"].py_func.__module__)  # None for generated code
        if module.startswith(("disco_dist", "pynndescent")):
            tell()
            if not self.sent and (worker := current_worker()):
                self.sent = True
                worker.log_event(TOPIC, None)

    def on_end(self, _compilation: Any) -> None:
        self.depth -= 1
        if not self.depth and self.collects:
            gc.enable()


event.register("numba:compile", _Listener())
