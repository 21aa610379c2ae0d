"""Removing data that is no longer needed, in a way that can neither fail a run nor hide its error."""

import gc
import logging
import sys
import time
import traceback

from disco_dist.errors import RunError
from disco_dist.storage import nfs
from disco_dist.storage.groups import remove
from disco_dist.storage.location import Location
from disco_dist.storage.lock import check_held

PAUSES = (0.0, 0.1, 0.4)

logger = logging.getLogger(__name__)


def discard(folder: Location) -> bool:
    """Whether the folder is gone, or another run's by now."""
    try:
        check_held(folder)
    except RunError:
        return True
    for seconds in PAUSES:
        if _removed(folder):
            return True
        _unmap()
        time.sleep(seconds)
    return _removed(folder)


def discard_or_warn(folder: Location) -> None:
    if not discard(folder):
        logger.warning("Could not remove %s, which is no longer needed; delete it once this run has ended.", folder)


def _removed(folder: Location) -> bool:
    try:
        nfs.refresh(folder)  # it may seem absent here
        remove(folder)
    except Exception:  # each store's client has its own errors
        return False
    return True


def _unmap() -> None:
    """NFS and Windows keep a file while it is mapped, and the frames of an error on its way up hold mapped arrays."""
    error = sys.exception()
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__
    gc.collect()
