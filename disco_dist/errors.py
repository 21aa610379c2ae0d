"""The errors that users see, which the command line maps to exit statuses, and the log of their runs."""

import errno
import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("disco_dist")

_LONGEST_REASON = 240
_TRANSIENT_ERRNOS = {errno.EIO, errno.ESTALE, errno.ENETDOWN, errno.ENETUNREACH, errno.EHOSTUNREACH}
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
# By name, because the clients of remote storage are optional.
_TRANSIENT_CLASSES = {
    *("ConnectionError", "TimeoutError", "IncompleteRead"),  # Python's own, and their namesakes
    *("HTTPClientError", "IncompleteReadError"),  # botocore
    *("ClientConnectionError", "ClientPayloadError"),  # aiohttp
    *("ServiceRequestError", "ServiceResponseError"),  # Azure
}


class InputError(ValueError):
    """The data or the options cannot be used (exit status 2)."""


class StoreError(InputError):
    """A store is damaged, unfinished, in use, or holds something else (exit status 2)."""


class RunError(RuntimeError):
    """The run could not finish (exit status 1)."""


class ThresholdError(Exception):
    """A threshold that the user set was missed (exit status 3)."""


class DamagedError(StoreError):
    """Part of a store is missing or fails its checksum."""


class TransientError(RunError):
    """The network or the storage failed, and may work on another try."""


@contextmanager
def naming(subject: str) -> Iterator[None]:
    """Put a name in front of the message of bad input."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from error


def is_transient(error: BaseException) -> bool:
    """Whether the same call may work a moment later. File systems wrap their clients' errors, so causes count."""
    if isinstance(error, InputError | RunError):
        return isinstance(error, TransientError)
    causes = [error]
    while (cause := causes[-1].__cause__) is not None and cause not in causes:
        causes.append(cause)
    if statuses := set(filter(None, map(_http_status, causes))):
        return bool(statuses & _TRANSIENT_STATUSES)
    return any(
        (isinstance(cause, OSError) and cause.errno in _TRANSIENT_ERRNOS)
        or any(kind.__name__ in _TRANSIENT_CLASSES for kind in type(cause).__mro__)
        for cause in causes
    )


def _http_status(error: BaseException) -> int | None:
    if isinstance(response := getattr(error, "response", None), dict):
        if response.get("Error", {}).get("Code") == "RequestTimeout":  # S3 sends it with status 400
            return 408
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    else:
        status = getattr(error, "status", None) or getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) and status >= 400 else None


def reason(error: BaseException) -> str:
    """A library's message on one short line, without URLs, which may hold credentials."""
    if isinstance(error, TransientError):  # ours, and names the input
        return str(error).rstrip(".")
    words = ["<URL>" if "://" in word else word for word in str(error).split()]
    return " ".join(words)[:_LONGEST_REASON].rstrip(".") or type(error).__name__
