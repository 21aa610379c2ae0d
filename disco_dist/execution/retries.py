"""Trying again after a failure of the network or of storage."""

import logging
from collections.abc import Callable
from typing import TypeVar

from disco_dist.errors import RunError, is_transient, reason

Outcome = TypeVar("Outcome")

PAUSES = (0.1, 1.0, 5.0, 20.0)

logger = logging.getLogger(__name__)


def retried(call: Callable[[], Outcome], pause: Callable[[float], object]) -> Outcome:
    pauses = iter(PAUSES)
    while True:
        try:
            return call()
        except Exception as error:
            if not is_transient(error):
                raise
            if (seconds := next(pauses, None)) is None:
                raise RunError(f"gave up after {len(PAUSES) + 1} tries: {reason(error)}.") from error
            logger.warning("Trying again in %g s: %s", seconds, reason(error))
        pause(seconds)
