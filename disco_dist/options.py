"""The options of a tree, declared once. Keywords, flags and the keys of a job file all come from here."""

import difflib
import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any, ParamSpec, TypedDict, TypeVar, cast, get_type_hints

from disco_dist.errors import InputError
from disco_dist.settings import (
    MAX_MIN_POINTS,
    METHODS,
    METRIC_ALIASES,
    METRICS,
    MOST_PCA_COLUMNS,
    NAN_POLICIES,
    real_number,
    whole_number,
)

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
PathOption = str | os.PathLike[str] | Any | None  # or a Location, which imports Zarr


@dataclass(frozen=True)
class Option:
    default: Any
    help: str
    kind: type | None = str  # str, int, float, bool, list for names or os.PathLike; None if only Python has the option
    choices: Sequence[str] = ()
    limits: tuple[int, int] = (1, 2**31 - 1)
    metavar: str | None = None
    spelling: str | None = None  # on the command line and in job files, where it is not that of Python

    def checked(self, name: str, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        if self.choices and value not in self.choices:
            raise InputError(f"{name} is {value!r}; it must be one of {', '.join(self.choices)}.")
        if name == "metric":
            return METRIC_ALIASES.get(value, value)
        if self.kind is bool:
            if value not in (True, False):
                raise InputError(f"{name} is {value!r}; it must be True or False.")
            return bool(value)
        if self.kind is float:
            return real_number(name, value, *self.limits)
        return whole_number(name, value, *self.limits) if self.kind is int else value


class TreeOptions(TypedDict, total=False):
    metric: Annotated[
        str,
        Option(
            "euclidean",
            "'haversine' takes latitude and longitude in radians, and 'geographic' in degrees.",
            choices=(*METRICS, *METRIC_ALIASES),
        ),
    ]
    method: Annotated[str, Option("auto", "'auto' is exact wherever that is affordable.", choices=METHODS)]
    nan_policy: Annotated[
        str, Option("raise", "For rows that the metric cannot measure. Omitted ones score NaN.", choices=NAN_POLICIES)
    ]
    tolerance: Annotated[
        float, Option(0.001, "The error of the mean score that the approximate method works to.", float, limits=(0, 1))
    ]
    standardize: Annotated[bool, Option(False, "Scale each column to mean 0 and variance 1 first.", bool)]
    pca: Annotated[
        int | None,
        Option(None, "Score on this many principal components, after standardize.", int, limits=(1, MOST_PCA_COLUMNS)),
    ]
    random_state: Annotated[int, Option(0, "The seed of the approximate method.", int, limits=(0, 2**32 - 1))]
    columns: Annotated[
        Sequence[str] | None,
        Option(None, "The columns of a table to use as features, or a key of AnnData's obsm.", list),
    ]
    exclude_columns: Annotated[
        Sequence[str] | None,
        Option(None, "Columns to leave out, or none. No other is then refused for its values.", list),
    ]
    encoding: Annotated[str, Option("utf-8", "Of a text table.", metavar="NAME")]
    file_order: Annotated[
        str | None,
        Option(
            None,
            "Of a folder's files, where it matters: as Dask reads them, or as pandas and Arrow do.",
            choices=("natural", "alphabetical"),
        ),
    ]
    allow_missing_chunks: Annotated[bool, Option(False, "Read a Zarr store's absent chunks as its fill value.", bool)]
    store: Annotated[
        PathOption,
        Option(None, "Keep the tree and its checkpoints here, and reuse them.", os.PathLike, spelling="tree"),
    ]
    overwrite: Annotated[bool, Option(False, "Rebuild a stored tree of other points or settings.", bool)]
    scratch: Annotated[
        PathOption,
        Option(None, "The folder for temporary data, which workers must see. By default the system's.", os.PathLike),
    ]
    block_size: Annotated[int | None, Option(None, "The most points in one block. By default from the memory.", int)]
    memory_limit: Annotated[
        str | int | None,
        Option(
            None, "The budget per process, such as 2GB. By default the workers' or half the machine's.", metavar="SIZE"
        ),
    ]
    client: Annotated[Any, Option(None, "A distributed.Client, or False for threads. By default the active one.", None)]


class Options(TreeOptions, total=False):
    """With the one option that Python also takes by position."""

    min_points: Annotated[
        int, Option(5, "The size of a core neighbourhood, the point included.", int, limits=(1, MAX_MIN_POINTS))
    ]


class TableOptions(TypedDict, total=False):
    """Those that say how a table is read."""

    columns: Sequence[str] | None
    encoding: str
    file_order: str | None
    allow_missing_chunks: bool


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(Options, include_extras=True).items()
}


def with_defaults(given: Mapping[str, Any], **more: Any) -> Options:
    """Every option, checked."""
    given = {**given, **more}
    return cast(
        Options, {name: option.checked(name, given.get(name, option.default)) for name, option in OPTIONS.items()}
    )


def takes_options(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Spell out a function's `**options` in its signature and docstring, and refuse others under its own name."""
    signature = inspect.signature(function)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    added = {name: OPTIONS[name] for name in TreeOptions.__annotations__ if name not in signature.parameters}
    keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=added[name].default) for name in added]
    known = [parameter.name for parameter in own + keywords]

    @wraps(function)
    def checked(*arguments: Arguments.args, **given: Arguments.kwargs) -> Returned:
        for name in sorted(given.keys() - known):
            hint = "".join(f"; did you mean {close!r}?" for close in difflib.get_close_matches(name, known, 1))
            caller = function.__qualname__.removesuffix(".__init__")
            raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}{hint}")
        return function(*arguments, **given)

    checked.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
    described = (
        f"{name} : {' or '.join(map(repr, option.choices)) or 'optional'}\n{textwrap.indent(option.help, '    ')}"
        for name, option in added.items()
    )
    checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Other Parameters", "-" * 16, *described])
    return checked
