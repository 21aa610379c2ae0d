"""The command group: logging, signals, and the exit status of each kind of error."""

import errno
import gc
import io
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from types import FrameType
from typing import Any, NoReturn

import click

from disco_dist.cli.job_commands import run, warmup
from disco_dist.cli.result_commands import export, report
from disco_dist.cli.scoring_commands import compare, demo, score, verify
from disco_dist.cli.tuning_commands import predict, tune
from disco_dist.errors import InputError, RunError, ThresholdError, is_transient, reason
from disco_dist.execution import progress
from disco_dist.version import __version__

FAILED, BAD_INPUT, THRESHOLD_MISSED = 1, 2, 3
RESUMABLE = "With a stored tree (--tree), the same command continues from here."

# Their errors, such as missing credentials, are no OSErrors. Named, because they are optional.
STORAGE_CLIENTS = ("aiobotocore", "aiohttp", "azure", "botocore", "gcsfs", "google")


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        try:
            with _reporting(), _sigterm_as_interrupt():
                return super().invoke(context)
        except InputError as error:
            _exit(str(error), BAD_INPUT)
        except ThresholdError as error:
            _exit(str(error), THRESHOLD_MISSED)
        except RunError as error:
            _exit(str(error), FAILED)
        except KeyboardInterrupt:
            _exit(f"interrupted. {RESUMABLE}", FAILED)
        except MemoryError:
            _exit(f"out of memory; set a lower --memory-limit or --block-size. {RESUMABLE}", FAILED)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            if is_transient(error):
                _exit(f"storage could not be reached: {reason(error)}. {RESUMABLE}", FAILED)
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            _exit(f"the disk is full; free some space. {RESUMABLE}" if full else str(error), FAILED)
        except Exception as error:
            if type(error).__module__.partition(".")[0] not in STORAGE_CLIENTS:
                raise
            _exit(f"object storage failed: {reason(error)}.", FAILED)


def _exit(message: str, status: int) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(status)


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """A batch system's SIGTERM then closes clusters and removes scratch data, as Ctrl-C does."""

    def interrupt(_signal: int, _frame: FrameType | None) -> None:
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _reporting() -> Iterator[None]:
    """Bars on a terminal, and plain timestamped lines elsewhere."""
    logger = logging.getLogger("disco_dist")
    with ExitStack() as stack:
        handler: logging.Handler
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.highlighter import NullHighlighter
            from rich.logging import RichHandler

            console = Console(stderr=True)
            plain = {"show_time": False, "show_level": False, "show_path": False}
            handler = RichHandler(console=console, highlighter=NullHighlighter(), **plain)  # type: ignore[arg-type]
            stack.enter_context(progress.bars(console))
        else:
            handler = logging.StreamHandler()
            handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        yield


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="disco-dist")
def main() -> None:
    """Score density-based clusterings, noise labels included, without ground truth.

    Exit status: 0 done, 1 the run failed, 2 bad input or usage, 3 a threshold was missed.
    """


for command in (demo, score, verify, compare, tune, predict, report, export, run, warmup):
    main.add_command(command)


def start() -> None:
    """For a process of its own. Importing makes a million objects that live on, which no collection need visit."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may have letters that its encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.disable()
    for command in main.commands.values():
        command.callback = partial(_with_engine, command.callback)
    main()


def _with_engine(callback: Any, **arguments: Any) -> Any:
    import_module("disco_dist.api")
    gc.freeze()
    gc.enable()
    return callback(**arguments)
