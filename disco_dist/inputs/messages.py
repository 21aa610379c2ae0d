"""Parts that the messages of all readers share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from disco_dist.errors import InputError

_MOST_NAMES_SHOWN = 12
_LONGEST_VALUE = 60
_LONGEST_REASON = 240


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}...")


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(quoted(name) for name in names[:_MOST_NAMES_SHOWN])
    hidden = len(names) - _MOST_NAMES_SHOWN
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
        # A library may quote a URL in full, credentials included.
        words = ["<URL>" if "://" in word else word for word in str(error).split()]
        reason = " ".join(words)[:_LONGEST_REASON].rstrip(".") or type(error).__name__
        raise InputError(f"{name} cannot be read as {form}: {reason}.") from error
