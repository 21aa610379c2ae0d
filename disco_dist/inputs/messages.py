"""Parts that the error messages of all readers share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from disco_dist.errors import InputError

_MOST_NAMES_SHOWN = 12
_LONGEST_REASON = 240


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name) for name in names[:_MOST_NAMES_SHOWN])
    hidden = len(names) - _MOST_NAMES_SHOWN
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def one_line(text: object) -> str:
    return " ".join(str(text).split())[:_LONGEST_REASON].rstrip(".")


@contextmanager
def reading(name: str, form: str) -> Iterator[None]:
    """Report a library's failure to read an input as an InputError that names the input."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError(f"{name} cannot be read: permission denied.") from error
    except Exception as error:  # Each codec and file system has exception types of its own.
        reason = one_line(error) or type(error).__name__
        if "://" in name:  # The library may quote the URL in full, credentials included.
            reason = " ".join("<URL>" if "://" in word else word for word in reason.split())
        raise InputError(f"{name} cannot be read as {form}: {reason}.") from error
