"""Parts that the messages of all readers share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from disco_dist.errors import InputError, RunError, TransientError, is_transient, reason

_MOST_NAMES_SHOWN = 12
_LONGEST_VALUE = 60


def quoted(value: object) -> str:
    text = str(value)
    return repr(text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}...")


def listing(names: Sequence[str]) -> str:
    shown = ", ".join(quoted(name) for name in names[:_MOST_NAMES_SHOWN])
    hidden = len(names) - _MOST_NAMES_SHOWN
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def not_read(name: str, kind: str = "a binary file of a kind") -> InputError:
    return InputError(f"{name} is {kind} that we do not read; save it as Zarr, .npy, Parquet, Arrow or CSV.")


@contextmanager
def reading(name: str, form: str) -> Iterator[None]:
    """Report a library's failure to read an input by the input's name: as bad input, unless the network failed."""
    try:
        yield
    except InputError, RunError, MemoryError:
        raise
    except PermissionError as error:
        raise InputError(f"{name} cannot be read: permission denied.") from error
    except Exception as error:  # Each codec and file system has exception types of its own.
        if is_transient(error):
            raise TransientError(f"{name} could not be reached: {reason(error)}.") from error
        raise InputError(f"{name} cannot be read as {form}: {reason(error)}.") from error
