"""Reading a YAML file of settings into a model, with errors that name the key at fault."""

import difflib
import os
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator

from disco_dist.errors import InputError


class Section(BaseModel):
    """A mapping in a settings file. It refuses keys that it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            refuse_unknown_keys(given, cls.model_fields)
        return given


def refuse_unknown_keys(given: Iterable[object], known: Iterable[str]) -> None:
    known = sorted(known)
    problems = []
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys here are {', '.join(known)}"
            problems.append(f"unknown key {key!r} ({hint})")
    if problems:
        raise ValueError("; ".join(problems))


def _resolve_path(path: str, info: ValidationInfo) -> str:
    """A URL as it is; a path as seen from the file's folder, since cron and Slurm start elsewhere."""
    if not path:
        raise ValueError("the path is empty")
    if "://" in path:
        return path
    folder = info.context["folder"] if info.context else Path.cwd()
    return os.path.normpath(folder / Path(path).expanduser())


PathOrUrl = Annotated[str, AfterValidator(_resolve_path)]


class _UniqueKeyLoader(yaml.SafeLoader):
    """A loader that refuses a repeated key. PyYAML keeps the last, which would drop a labelling or a threshold."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"key {key.value!r} appears twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_settings[SectionT: Section](path: str | os.PathLike[str], model: type[SectionT]) -> SectionT:
    """Read and check a file. Errors quote neither its lines nor its values, since a URL may hold credentials."""
    file = Path(path).expanduser()
    try:
        content = yaml.load(file.read_bytes(), _UniqueKeyLoader)
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{file}{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{file} is not YAML text.") from None
    if not isinstance(content, dict):
        raise InputError(f"{file} must hold lines of 'key: value'; the keys are {', '.join(model.model_fields)}.")
    try:
        return model.model_validate(content, context={"folder": file.absolute().parent})
    except ValidationError as error:
        problems = [
            ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, ")]))
            for problem in error.errors()
        ]
        raise InputError(f"{file}: {'; '.join(problems)}") from None
