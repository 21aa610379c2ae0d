"""What a job file says. Options are spelled as in Python, and paths are relative to the file."""

import os
import re
from collections.abc import Mapping
from types import GenericAlias
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, create_model, model_validator

from disco_dist.deploy.cluster_config import choose_cluster, worker_memory
from disco_dist.deploy.yaml_settings import PathOrUrl, Section
from disco_dist.options import OPTIONS, Option, Options, with_defaults
from disco_dist.storage.location import Location
from disco_dist.tuning.request import TUNE_OPTIONS

Count = Annotated[StrictInt, Field(ge=1)]
Share = Annotated[float, Field(ge=0, le=1)]
_TYPES: dict[Any, Any] = {
    str: str,
    int: StrictInt,
    float: float,
    bool: bool,
    list: list[str],
    tuple: list[StrictInt],
    os.PathLike: PathOrUrl,
}


class Thresholds(Section):
    """The limits that a labelling must keep for its run to pass."""

    min_score: float | None = Field(default=None, ge=-1, le=1)
    max_drop: float | None = Field(default=None, ge=0, le=2)
    max_change: float | None = Field(default=None, ge=0, le=2)
    min_rows: Count | None = None
    max_rows: Count | None = None
    max_rows_change: float | None = Field(default=None, ge=0)
    min_clusters: Count | None = None
    max_clusters: Count | None = None
    max_clusters_change: float | None = Field(default=None, ge=0)
    min_noise: Share | None = None
    max_noise: Share | None = None
    max_noise_change: Share | None = None
    max_share_change: float | None = Field(default=None, ge=0)
    baseline: Literal["previous", "last_passed"] | None = None

    @model_validator(mode="after")
    def _ranges_are_not_empty(self) -> Self:
        for name in ("rows", "clusters", "noise"):
            least, most = getattr(self, f"min_{name}"), getattr(self, f"max_{name}")
            if least is not None and most is not None and least > most:
                raise ValueError(f"min_{name} is above max_{name}")
        return self


def _keys(name: str, options: Mapping[str, Option]) -> Any:
    """A section with a key for each option. The options check their own values."""
    fields: dict[str, Any] = {}
    for key, option in options.items():
        kind = _TYPES[option.kind]
        kind = GenericAlias(list, kind) | kind if option.grid else kind
        fields[option.spelling or key] = kind | None if option.default is None else kind, option.default
    return create_model(name, __base__=Section, **fields)


TuneKeys: Any = _keys("TuneKeys", TUNE_OPTIONS)


class Labelling(Section):
    """Where one labelling comes from, and what it overrides of its job."""

    path: PathOrUrl | None = None
    column: str | None = None
    noise_label: StrictInt | str | None = None
    tune: Annotated[TuneKeys | None, BeforeValidator(lambda keys: {} if keys in (True, None) else keys)] = None
    predict: PathOrUrl | None = None
    thresholds: Thresholds = Thresholds()

    @model_validator(mode="after")
    def _names_one_source(self) -> Self:
        if sum(source is not None for source in (self.path or self.column, self.tune, self.predict)) != 1:
            raise ValueError("give a 'path', a 'column' of the points' table, or both; or else 'tune' or 'predict'")
        return self

    @property
    def keeps_labels(self) -> bool:
        """Whether a label means the same cluster from run to run."""
        return self.tune is None or self.tune.previous is not None

    @property
    def follows_itself(self) -> bool:
        """Whether `tune` replaces the model whose numbers it keeps."""
        places = [Location.of(place) for place in (self.tune.model, self.tune.previous) if place] if self.tune else []
        return len(places) == 2 and places[0] == places[1]


def _path_alone(labelling: Any) -> Any:
    return {"path": labelling} if isinstance(labelling, str) else labelling


def _usable_in_a_path(name: str) -> str:
    if not re.fullmatch(r"\w[\w.=+-]*", name):
        raise ValueError("a name becomes a file name, so use only letters, digits and _.=+-")
    return name


Name = Annotated[str, AfterValidator(_usable_in_a_path)]


# A job always keeps its tree, replaces it when the points change, and says where to run by the keys of `connect`.
_OPTIONS = {name: option for name, option in OPTIONS.items() if name not in ("overwrite", "scratch", "client")}
_TreeKeys: Any = _keys("_TreeKeys", _OPTIONS)


class JobFile(_TreeKeys):  # type: ignore[misc]
    """The keys of a job file."""

    points: PathOrUrl
    labellings: dict[Name, Annotated[Labelling, BeforeValidator(_path_alone)]] = Field(min_length=1)
    noise_label: StrictInt | str = -1

    workers: Count | None = None
    scheduler: str | None = None
    cluster: PathOrUrl | None = None

    out: PathOrUrl
    history: PathOrUrl | None = None
    thresholds: Thresholds = Thresholds()

    @model_validator(mode="after")
    def _options_are_usable(self) -> Self:
        self.options()
        choose_cluster(**self.cluster_options)
        if self.memory_limit is not None:
            worker_memory(self.memory_limit)
        return self

    def options(self, **more: Any) -> Options:
        return with_defaults(
            {name: getattr(self, option.spelling or name) for name, option in _OPTIONS.items()}, **more
        )

    @property
    def cluster_options(self) -> dict[str, Any]:
        """The arguments of `connect`."""
        return {name: getattr(self, name) for name in ("workers", "memory_limit", "scheduler", "cluster")}

    @property
    def label_columns(self) -> list[str]:
        """The columns of the points' table that hold labels, and so are no coordinates."""
        labellings = self.labellings.values()
        return sorted({each.column for each in labellings if each.column and each.path in (None, self.points)})

    @property
    def tree_store(self) -> Location:
        return Location.of(self.tree or Location.of(self.out) / "tree.zarr")

    @property
    def history_file(self) -> Location:
        return Location.of(self.history or Location.of(self.out) / "history.jsonl")

    def result_store(self, labelling: str) -> Location:
        return Location.of(self.out) / "scores" / f"{labelling}.zarr"

    def labelling(self, name: str) -> Labelling:
        """A labelling, with what it leaves unsaid taken from the job."""
        own = self.labellings[name]
        return own.model_copy(
            update={
                "path": own.path or self.points,
                "noise_label": self.noise_label if own.noise_label is None else own.noise_label,
                "thresholds": self.thresholds.model_copy(update=own.thresholds.model_dump(exclude_unset=True)),
            }
        )
