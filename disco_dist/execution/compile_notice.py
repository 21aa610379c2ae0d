"""Say so when Numba compiles, since a first run would otherwise look stuck; and let Ctrl-C end the wait."""

import logging
import sys
from typing import Any

from numba.core import event

from disco_dist.kernels import threads

TOPIC = "disco-dist-compiling"

_told = False


def tell(_event: object = None) -> None:
    global _told
    if not _told:
        _told = True
        logging.getLogger("disco_dist").info("Compiling kernels for the first time; later runs load them from a cache.")


class _Listener(event.Listener):  # type: ignore[misc]
    def on_start(self, compilation: Any) -> None:
        if threads.asked_to_stop() and not current_worker():
            raise KeyboardInterrupt  # Numba would take an ordinary error for a fault of the kernel, and remember it
        # The event fires only on a miss of the disk cache.
        module = str(compilation.data["dispatcher"].py_func.__module__)  # None for generated code
        if _told or not module.startswith(("disco_dist", "pynndescent")):
            return
        tell()
        if worker := current_worker():
            worker.log_event(TOPIC, None)

    def on_end(self, compilation: Any) -> None:
        pass


def current_worker() -> Any:
    """The Dask worker in this process, if any. Works on any thread, unlike `get_worker`."""
    worker_module = sys.modules.get("distributed.worker")
    return next(iter(worker_module.Worker._instances), None) if worker_module else None


event.register("numba:compile", _Listener())
