"""What a job file says. Options are spelled as in Python, and paths are relative to the file."""

import os
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, StrictInt, model_validator

from disco_dist.execution.cluster import choose_cluster
from disco_dist.execution.cluster_yaml import PathOrUrl, Section, read_settings
from disco_dist.execution.memory import worker_memory
from disco_dist.settings import Settings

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


class Job(Section):
    points: PathOrUrl
    columns: list[str] | None = Field(default=None, min_length=1)
    allow_missing_chunks: bool = False
    labellings: dict[Name, Annotated[Labelling, BeforeValidator(_path_alone)]] = Field(min_length=1)
    noise_label: StrictInt | str = -1

    min_points: Count = 5
    metric: str = "euclidean"
    method: str = "auto"
    nan_policy: str = "raise"
    block_size: Count | None = None
    random_state: NonNegativeInt = 0

    workers: Count | None = None
    memory_limit: str | None = None
    scheduler: str | None = None
    cluster: PathOrUrl | None = None

    out: PathOrUrl
    tree: PathOrUrl | None = None
    history: PathOrUrl | None = None
    thresholds: Thresholds = Thresholds()

    @model_validator(mode="after")
    def _options_are_usable(self) -> Self:
        Settings(self.min_points, self.metric, self.method, self.nan_policy, self.random_state)
        choose_cluster(**self.cluster_options)
        if self.memory_limit is not None:
            worker_memory(self.memory_limit)
        return self

    @property
    def cluster_options(self) -> dict[str, Any]:
        """The arguments of `connect`."""
        return self.model_dump(include={"workers", "memory_limit", "scheduler", "cluster"})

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


def read_job(path: str | os.PathLike[str]) -> Job:
    return read_settings(path, Job)
