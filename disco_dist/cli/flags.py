"""Flags that several commands share, and the way from them to the options of `build_tree`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from typing import Any, cast

import click

from disco_dist.options import OPTIONS, Option, TableOptions

Decorator = Callable[[Any], Any]


def _together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def _names(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else text.split(",") if text else []


def _grid(option: Option, _context: click.Context, _flag: click.Parameter, text: str | None) -> list[Any] | None:
    convert: Any = (lambda pair: tuple(map(int, pair.split("-")))) if option.kind is tuple else option.kind
    try:
        return None if text is None else [convert(part.strip()) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a list such as {option.grid}.") from None


class _Choice(click.Choice[str]):
    """A choice that lists its values only when they are needed, since some take an import to find."""

    def __init__(self, choices: Iterable[str]) -> None:
        self.choices, self.case_sensitive = cast(Any, choices), True


def flag(name: str, option: Option) -> Decorator:
    by_kind: dict[Any, dict[str, Any]] = {
        int: {"type": int},
        float: {"type": float},
        bool: {"is_flag": True},
        list: {"metavar": "A,B", "callback": _names},
        os.PathLike: {"metavar": "PATH"},
        str: {"type": _Choice(option.choices)} if option.choices else {"metavar": option.metavar},
    }
    listed = {"metavar": "LIST", "callback": partial(_grid, option), "help": f"{option.help}, such as {option.grid}."}
    settings = listed if option.grid else {"help": option.help, **by_kind[option.kind]}
    return click.option(
        f"--{option.spelling or name}".replace("_", "-"), name, default=option.default, show_default=True, **settings
    )


def tree_options(*left_out: str) -> Decorator:
    """The flags of a tree's options, `min_points` first. The memory limit is among `cluster_options`."""
    names = [name for name in OPTIONS if name not in (*left_out, "client", "memory_limit")]
    return _together(*(flag(name, OPTIONS[name]) for name in sorted(names, key="min_points".__ne__)))


def table_options(columns_help: str) -> Decorator:
    options = OPTIONS | {"columns": replace(OPTIONS["columns"], help=columns_help)}
    return _together(*(flag(name, options[name]) for name in TableOptions.__annotations__))


noise_option = click.option("--noise-label", default="-1", show_default=True, help="The label that means noise.")
label_options = _together(
    click.option("--label-column", metavar="NAME", help="The column with the labels, in LABELS or else in POINTS."),
    noise_option,
)
cluster_options = _together(
    click.option("--workers", type=click.IntRange(min=1), help="Start a local cluster.  [default: threads]"),
    flag("memory_limit", OPTIONS["memory_limit"]),
    click.option("--scheduler", metavar="ADDRESS", help="Use a running Dask scheduler."),
    click.option("--cluster", metavar="FILE", help="Start or join the cluster that this YAML file describes."),
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


@contextmanager
def connected(flags: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the flags with those of `cluster_options` turned into a client."""
    options = dict(flags)
    where = {name: options.pop(name) for name in ("workers", "scheduler", "cluster")}
    if all(choice is None for choice in where.values()):
        yield options | {"client": None}
        return

    from disco_dist.deploy.cluster import connect

    with connect(memory_limit=options["memory_limit"], **where) as client:
        yield options | {"client": client}
