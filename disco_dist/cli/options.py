"""Flags that several commands share, and the way from them to the options of `build_tree`."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from disco_dist.execution import progress
from disco_dist.settings import METHODS, METRICS, NAN_POLICIES

Command = TypeVar("Command", bound=Callable[..., Any])


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _names(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else text.split(",")


point_options = _together(
    click.option(
        "--min-points", default=5, show_default=True, help="Size of a core neighbourhood, the point included."
    ),
    click.option("--metric", type=click.Choice(METRICS), default="euclidean", show_default=True),
    click.option("--nan-policy", type=click.Choice(NAN_POLICIES), default="raise", show_default=True),
    click.option("--columns", metavar="A,B", callback=_names, help="The columns of a table to use as features."),
    click.option("--allow-missing-chunks", is_flag=True, help="Read rows absent from a Zarr store as its fill value."),
    click.option("--block-size", type=int, help="The most points in one block.  [default: from memory]"),
    click.option("--random-state", default=0, show_default=True, help="Seed of the approximate method."),
    click.option(
        "--scratch", metavar="FOLDER", help="For temporary data; workers must see it.  [default: the system's]"
    ),
)
tree_options = _together(
    click.option("--method", type=click.Choice(METHODS), default="auto", show_default=True),
    click.option("--tree", "store", metavar="STORE", help="Keep the tree and its checkpoints here, and reuse them."),
    click.option("--overwrite", is_flag=True, help="Rebuild a --tree that holds other points or settings."),
)
label_options = _together(
    click.option("--label-column", metavar="NAME", help="The column with the labels, in LABELS or else in POINTS."),
    click.option("--noise-label", default="-1", show_default=True, help="The label that means noise."),
)
cluster_options = _together(
    click.option("--workers", type=click.IntRange(min=1), help="Start a local cluster.  [default: threads]"),
    click.option("--memory-limit", metavar="SIZE", help="Budget per worker, or for this process, such as 2GB."),
    click.option("--scheduler", metavar="ADDRESS", help="Use a running Dask scheduler."),
    click.option("--cluster", metavar="FILE", help="Start or join the cluster that this YAML file describes."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


@contextmanager
def connected(flags: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yields the flags with those of `cluster_options` turned into a client."""
    from disco_dist.execution.cluster import connect

    options = dict(flags)
    where = {name: options.pop(name) for name in ("workers", "scheduler", "cluster")}
    with connect(memory_limit=options["memory_limit"], **where) as client:
        yield options | {"client": client}


def print_json(document: Mapping[str, Any]) -> None:
    print_text(json.dumps(document, allow_nan=False))


def print_text(text: str) -> None:
    progress.end_bars()
    click.echo(text)
