"""The command group: start-up, signals, and the exit status of each kind of error."""

import errno
import gc
import io
import signal
import sys
from functools import partial
from importlib import import_module
from typing import Any

import click

from disco_dist.cli.commands import compare, demo, export, predict, report, run, score, tune, verify, warmup
from disco_dist.errors import InputError, RunError, ThresholdError, is_transient, reason
from disco_dist.execution import progress
from disco_dist.version import __version__

RESUMABLE = "With a stored tree (--tree), the same command continues from here."
# Their errors, such as missing credentials, are no OSErrors. Named, because they are optional.
STORAGE_CLIENTS = ("aiobotocore", "aiohttp", "azure", "botocore", "gcsfs", "google")


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        # A batch system's SIGTERM then closes clusters and removes scratch data, as Ctrl-C does.
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            with progress.on_stderr():
                return super().invoke(context)
        except BaseException as error:
            if (message := _explanation(error)) is None:
                raise
            click.echo(f"Error: {message}", err=True)
            sys.exit(2 if isinstance(error, InputError) else 3 if isinstance(error, ThresholdError) else 1)
        finally:
            signal.signal(signal.SIGTERM, before)


def _explanation(error: BaseException) -> str | None:
    """A line for the user, or None for a bug and for what Click handles itself."""
    match error:
        case InputError() | ThresholdError() | RunError():
            return str(error)
        case KeyboardInterrupt():
            return f"interrupted. {RESUMABLE}"
        case MemoryError():
            return f"out of memory; set a lower --memory-limit or --block-size. {RESUMABLE}"
        case OSError(errno=errno.EPIPE):
            return None
        case OSError() if is_transient(error):
            return f"storage could not be reached: {reason(error)}. {RESUMABLE}"
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return f"the disk is full; free some space. {RESUMABLE}"
        case OSError():
            return str(error)
    is_from_storage = type(error).__module__.partition(".")[0] in STORAGE_CLIENTS
    return f"object storage failed: {reason(error)}." if is_from_storage else None


@click.group(
    cls=_Commands,
    commands=[demo, score, verify, compare, tune, predict, report, export, run, warmup],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="disco-dist")
def main() -> None:
    """Score density-based clusterings, noise labels included, without ground truth.

    Exit status: 0 done, 1 the run failed, 2 bad input or usage, 3 a threshold was missed.
    """


def start() -> None:
    """Run `main` in a process of its own, with no garbage collection among the million objects that imports make."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may have letters that its encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.disable()
    for command in main.commands.values():
        command.callback = partial(_after_imports, command.callback)
    main()


def _after_imports(callback: Any, **arguments: Any) -> Any:
    import_module("disco_dist.api")
    gc.freeze()
    gc.enable()
    return callback(**arguments)
