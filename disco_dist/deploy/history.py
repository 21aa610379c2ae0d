"""A job's history, with a line of JSON for each labelling of each run, and judging a run against its thresholds."""

from collections.abc import Sequence

from pydantic import AwareDatetime, BaseModel, ConfigDict, PositiveInt, ValidationError

from disco_dist.deploy.job_file import Thresholds
from disco_dist.errors import InputError
from disco_dist.storage.atomic import replace_bytes
from disco_dist.storage.location import Location
from disco_dist.storage.lock import in_turn

# By the name in the thresholds' keys: what messages call it, and its format.
MEASURES = {
    "score": ("score", ".6f"),
    "rows": ("the number of rows", ",d"),
    "clusters": ("the number of clusters", ",d"),
    "noise": ("the share of noise", ".4f"),
}


class Record(BaseModel):
    # Fields that a later version adds survive when this one rewrites the file.
    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False)

    time: AwareDatetime
    labelling: str
    score: float
    passed: bool
    metric: str
    min_points: int
    standardize: bool = False
    pca: int | None = None
    method: str
    n_points: PositiveInt
    n_clusters: int
    n_noise: int


def read_history(location: Location) -> list[Record]:
    try:
        lines = location.fs.cat_file(location.path).splitlines()
    except FileNotFoundError:
        return []
    except IsADirectoryError:
        raise InputError(f"The history {location} is a folder; name a file, such as history.jsonl.") from None
    records = []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            records.append(Record.model_validate_json(line))
        except ValidationError:
            # Skipping it could let a drop pass unseen.
            raise InputError(f"Line {number} of {location} is not a record of a run; repair or delete it.") from None
    return records


def append_history(location: Location, records: Sequence[Record]) -> None:
    # Rewritten whole: object stores cannot append, and a full disk would leave half a line.
    with in_turn(location):
        lines = [f"{each.model_dump_json()}\n".encode() for each in [*read_history(location), *records]]
        replace_bytes(location, *lines)


def find_baseline(
    history: Sequence[Record], thresholds: Thresholds, *, labelling: str, **scale: object
) -> Record | None:
    """The run that a change is measured from. Only scores with the same settings in `scale` can be compared."""
    for record in reversed(history):
        comparable = record.labelling == labelling and all(getattr(record, name) == scale[name] for name in scale)
        if comparable and (record.passed or not thresholds.skips_failed_runs):
            return record
    return None


def missed_thresholds(run: Record, thresholds: Thresholds, baseline: Record | None) -> list[str]:
    """A sentence for each threshold that was missed."""
    missed, limits = [], thresholds.model_dump(exclude_none=True)
    for name, (title, form) in MEASURES.items():
        value = _measured(run, name)
        stated = f"{title} {value:{form}}" if name == "score" else f"{title}, {value:{form}},"
        if value < limits.get(key := f"min_{name}", value):
            missed.append(f"{stated} is below {key} {limits[key]:g}")
        if value > limits.get(key := f"max_{name}", value):
            missed.append(f"{stated} is above {key} {limits[key]:g}")
        if baseline is None:
            continue
        before = _measured(baseline, name)
        # Rounded, so that 0.8 to 0.7 is a drop of 0.1, and another order of summation is no drop at all.
        change = round((value - before) / (max(1, before) if isinstance(before, int) else 1), 12)
        sizes = (
            {"max_drop": -change, "max_change": abs(change)} if name == "score" else {f"max_{name}_change": abs(change)}
        )
        missed += [
            f"{stated} is {abs(value - before):{form}} {'below' if change < 0 else 'above'} the {before:{form}} of "
            f"{baseline.time:%Y-%m-%d %H:%M %Z}, more than {key} {limits[key]:g}"
            for key, size in sizes.items()
            if size > limits.get(key, size)
        ]
    return missed


def _measured(run: Record, name: str) -> float:
    return {"score": run.score, "rows": run.n_points, "clusters": run.n_clusters, "noise": run.n_noise / run.n_points}[
        name
    ]
