"""What a job file says. Options are spelled as in Python, and paths are relative to the file."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictInt, create_model, model_validator

from disco_dist.deploy.cluster import choose_cluster
from disco_dist.deploy.yaml_settings import PathOrUrl, Section, read_settings
from disco_dist.execution.memory import worker_memory
from disco_dist.options import OPTIONS, Options, with_defaults

Count = Annotated[StrictInt, Field(ge=1)]


class Thresholds(Section):
    min_score: float | None = Field(default=None, ge=-1, le=1)
    max_drop: float | None = Field(default=None, ge=0, le=2)
    baseline: Literal["previous", "last_passed"] = "previous"


class Labelling(Section):
    path: PathOrUrl | None = None
    column: str | None = None
    noise_label: StrictInt | str | None = None
    thresholds: Thresholds = Thresholds()

    @model_validator(mode="after")
    def _names_a_source(self) -> Self:
        if self.path is None and self.column is None:
            raise ValueError("give a 'path', a 'column' of the points' table, or both")
        return self


def _path_alone(labelling: Any) -> Any:
    return {"path": labelling} if isinstance(labelling, str) else labelling


def _usable_in_a_path(name: str) -> str:
    if not re.fullmatch(r"\w[\w.=+-]*", name):
        raise ValueError("a name becomes a file name, so use only letters, digits and _.=+-")
    return name


Name = Annotated[str, AfterValidator(_usable_in_a_path)]


# A job always keeps its tree, replaces it when the points change, and says where to run by the keys of `connect`.
_OPTIONS = {name: option for name, option in OPTIONS.items() if name not in ("overwrite", "scratch", "client")}
_TYPES: dict[Any, Any] = {str: str, int: StrictInt, float: float, bool: bool, list: list[str], os.PathLike: PathOrUrl}
_FIELDS: dict[str, Any] = {
    option.spelling or name: (
        _TYPES[option.kind] | None if option.default is None else _TYPES[option.kind],
        option.default,
    )
    for name, option in _OPTIONS.items()
}
_TreeKeys: Any = create_model("_TreeKeys", __base__=Section, **_FIELDS)


class JobFile(_TreeKeys):  # type: ignore[misc]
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


def read_job(path: str | os.PathLike[str]) -> JobFile:
    return read_settings(path, JobFile)
