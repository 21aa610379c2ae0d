"""The options of a tree, declared once. Keywords, flags and the keys of a job file all come from here."""

import difflib
import inspect
import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from numbers import Real
from typing import Annotated, Any, TypedDict, cast, get_args, get_type_hints

from disco_dist.errors import InputError

METHODS = ("auto", "exact", "approximate")
NAN_POLICIES = ("raise", "omit")
MOST = 2**31 - 1
MAX_MIN_POINTS = 1000
MOST_PCA_COLUMNS = 2048  # a task holds a few matrices of their square

PathOption = str | os.PathLike[str] | Any | None  # or a Location, which imports Zarr


@dataclass(frozen=True)
class Settings:
    """The options that decide what a tree is."""

    min_points: int
    metric: str
    method: str
    nan_policy: str
    random_state: int
    tolerance: float = 0.001  # trees of release 0.1 state none
    standardize: bool = False
    pca: int | None = None
    smooth: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Settings":
        return cls(**{name: options[name] for name in cls.__annotations__ if name in options})

    @property
    def is_reduced(self) -> bool:
        return self.standardize or self.pca is not None


def whole_number(name: str, value: Any, least: int, most: int = MOST) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or not least <= value <= most:
        raise InputError(f"{name} is {value!r}; it must be a whole number from {least:,} to {most:,}.")
    return operator.index(value)


def real_number(name: str, value: Any, least: float, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most or value == math.inf:
        allowed = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} is {value!r}; it must be a finite number {allowed}.")
    return float(value)


@dataclass(frozen=True)
class Option:
    """An option's default, help and checks."""

    default: Any
    help: str
    # str, int, float, bool, list for names, tuple for a pair, os.PathLike; None if only Python has the option
    kind: type | None = str
    choices: Iterable[str] = ()
    limits: tuple[Any, Any] = (1, MOST)
    metavar: str | None = None
    spelling: str | None = None  # on the command line and in job files, where it is not that of Python
    check: Callable[[str, Any], Any] | None = None  # of one value, where its kind and limits do not say all
    grid: str = ""  # if it takes one value or several, an example as the command line has it

    def checked(self, name: str, value: Any) -> Any:
        """A grid becomes an ascending list without repeats."""
        if value is None and self.default is None:
            return None
        if not self.grid:
            return self.checked_value(name, value)
        is_several = isinstance(value, Iterable) and not isinstance(value, str)
        values = list(value) if is_several else [value]
        if self.kind is tuple and is_several and not any(isinstance(each, Iterable) for each in values):
            values = [value]  # one pair
        if not values:
            raise InputError(f"{name} is empty; give at least one value, or leave it out.")
        return sorted({self.checked_value(name, each) for each in values})

    def checked_value(self, name: str, value: Any) -> Any:
        if self.choices and value not in self.choices:
            raise InputError(f"{name} is {value!r}; it must be one of {', '.join(self.choices)}.")
        if self.kind is bool and value not in (True, False):
            raise InputError(f"{name} is {value!r}; it must be True or False.")
        if self.check is not None:
            return self.check(name, value)
        if self.kind is float:
            return real_number(name, value, *self.limits)
        if self.kind is int:
            return whole_number(name, value, *self.limits)
        return bool(value) if self.kind is bool else value


class _MetricNames:
    """Looked up on first use, since the metrics import NumPy and `--help` need not wait for that."""

    @staticmethod
    def metrics() -> Mapping[str, Any]:
        from disco_dist.metrics import METRICS

        return METRICS

    def __iter__(self) -> Iterator[str]:
        return iter(self.metrics())


class MemoryOptions(TypedDict, total=False):
    """The options that bound a search's memory, and place its work and its temporary data."""

    device: str | None
    block_size: int | None
    memory_limit: str | int | None
    scratch: PathOption


class TreeOptions(TypedDict, total=False):
    metric: Annotated[
        str,
        Option(
            "euclidean",
            "'haversine' takes latitude and longitude in radians, and 'geographic' in degrees.",
            choices=_MetricNames(),
            check=lambda _name, value: _MetricNames.metrics()[value].name,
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
    smooth: Annotated[
        bool, Option(False, "Move each point towards its neighbours, which opens gaps in embeddings.", bool)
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
    device: Annotated[
        str | None,
        Option(None, "A GPU such as cuda or cuda:1, for searches in many dimensions. By default that of the points."),
    ]
    client: Annotated[Any, Option(None, "A distributed.Client, or False for threads. By default the active one.", None)]


class Options(TreeOptions, total=False):
    """All the options of a tree, with the one that Python also takes by position."""

    min_points: Annotated[
        int, Option(5, "The size of a core neighbourhood, the point included.", int, limits=(1, MAX_MIN_POINTS))
    ]


class TableOptions(TypedDict, total=False):
    """The options that say how a table is read."""

    columns: Sequence[str] | None
    encoding: str
    file_order: str | None
    allow_missing_chunks: bool


class PredictOptions(TableOptions, MemoryOptions, total=False):
    """The options that say how new rows are read, and where the work is done."""

    exclude_columns: Sequence[str] | None
    client: Any


OPTIONS: dict[str, Option] = {
    name: hint.__metadata__[0] for name, hint in get_type_hints(Options, include_extras=True).items()
}


def with_defaults(given: Mapping[str, Any], **more: Any) -> Options:
    """Every option, checked."""
    given = {**given, **more}
    return cast(
        Options, {name: option.checked(name, given.get(name, option.default)) for name, option in OPTIONS.items()}
    )


def memory_options(options: Mapping[str, Any]) -> MemoryOptions:
    return cast(MemoryOptions, {name: options.get(name) for name in MemoryOptions.__annotations__})


def takes_options[**Arguments, Returned](
    function: Callable[Arguments, Returned], **more: Option
) -> Callable[Arguments, Returned]:
    """Spell out a function's `**options` in its signature and docstring, and refuse others under its own name.

    They are those that its annotation unpacks, or else all of a tree's, and any `more`.
    """
    signature = inspect.signature(function)
    *own, options = signature.parameters.values()
    (kinds,) = get_args(options.annotation) or (TreeOptions,)
    added = more | {name: OPTIONS[name] for name in kinds.__annotations__ if name not in {*signature.parameters, *more}}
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
        f"{name} : {' or '.join(map(repr, option.choices)) or 'optional'}\n    {option.help}"
        + ": one value or several." * bool(option.grid)
        for name, option in added.items()
    )
    checked.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Other Parameters", "-" * 16, *described])
    return plain_signatures(checked)


def plain_signatures[Public](public: Public) -> Public:
    """Have `help` show a function or a class's methods without annotations, which name internal types."""
    functions: Iterable[Any] = vars(public).values() if isinstance(public, type) else [public]
    for function in list(filter(inspect.isfunction, functions)):
        parameters = inspect.signature(function).parameters.values()
        function.__dict__["__signature__"] = inspect.Signature(
            [own.replace(annotation=own.empty) for own in parameters]
        )
    return public
