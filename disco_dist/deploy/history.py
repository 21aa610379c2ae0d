"""A job's history, with a line of JSON for each labelling of each run, and judging a run against its thresholds."""

from collections.abc import Sequence
from typing import Any

from pydantic import AwareDatetime, BaseModel, ConfigDict, PositiveInt, ValidationError

from disco_dist.deploy.job_file import Thresholds
from disco_dist.errors import InputError, logger
from disco_dist.report import text
from disco_dist.scoring.changes import Census, cluster_changes, summarise
from disco_dist.storage.atomic import replace_bytes
from disco_dist.storage.location import Location
from disco_dist.storage.lock import Lease

SAME_SETTINGS = ("metric", "min_points", "standardize", "pca", "smooth")  # without which two scores cannot be compared
# By the name in the thresholds' keys: the attribute of a record, what messages call it, and its format.
MEASURES = {
    "score": ("score", "score", ".6f"),
    "rows": ("n_points", "the number of rows", ",d"),
    "clusters": ("n_clusters", "the number of clusters", ",d"),
    "noise": ("noise_share", "the share of noise", ".4f"),
}


class Record(BaseModel):
    """A line of the history. Fields that a later release adds survive when this one rewrites the file."""

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False)

    time: AwareDatetime
    labelling: str
    score: float
    passed: bool
    metric: str
    min_points: int
    standardize: bool = False
    pca: int | None = None
    smooth: bool = False
    method: str
    n_points: PositiveInt
    n_clusters: int
    n_noise: int
    clusters: Census | None = None  # only while the run can still be a baseline

    @property
    def series(self) -> tuple[Any, ...]:
        """What the runs that can be compared have in common."""
        return tuple(getattr(self, name) for name in ("labelling", *SAME_SETTINGS))

    @property
    def noise_share(self) -> float:
        return self.n_noise / self.n_points


def read_history(location: Location) -> list[Record]:
    try:
        lines = location.read_bytes().splitlines()
    except FileNotFoundError:
        return []
    except IsADirectoryError:
        raise InputError(f"The history {location} is a folder; name a file, such as history.jsonl.") from None
    records = []
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                records.append(Record.model_validate_json(line))
        except ValidationError:  # skipping it could let a drop pass unseen
            raise InputError(f"Line {number} of {location} is not a record of a run; repair or delete it.") from None
    return records


def append_history(location: Location, records: Sequence[Record]) -> None:
    # Rewritten whole: object stores cannot append, and a full disk would leave half a line.
    with Lease(location, Location(f"{location.url}.lock")).held(wait=True):
        location.parent.refresh()
        records = [*read_history(location), *records]
        latest = set({(each.series, each.passed): number for number, each in enumerate(records)}.values())
        left_out = [None if number in latest else {"clusters"} for number in range(len(records))]
        lines = (each.model_dump_json(exclude=own) for each, own in zip(records, left_out, strict=True))
        replace_bytes(location, *(f"{line}\n".encode() for line in lines))


def judge(run: Record, thresholds: Thresholds, history: Sequence[Record]) -> dict[str, Any]:
    """A labelling's verdict as summary.json has it, with changes measured from its baseline in the history."""
    changes = [key for key in thresholds.model_dump(exclude_none=True) if key.endswith(("_change", "_drop"))]
    # Where a change counts both ways, the recovery from a broken run would otherwise fail too.
    kind = thresholds.baseline or ("last_passed" if set(changes) - {"max_drop"} else "previous")
    baseline = None
    for earlier in history:
        if earlier.series == run.series and (earlier.passed or kind == "previous"):
            baseline = earlier
    if baseline is None and changes:
        message = "%s has no earlier run with these settings to compare with, so %s is not checked"
        logger.warning(message, run.labelling, ", ".join(changes))
    missed, found, limit = missed_thresholds(run, thresholds, baseline), None, thresholds.max_share_change
    if baseline and baseline.clusters and run.clusters:
        found = summarise(cluster_changes(run.clusters, baseline.clusters))
        missed += [] if limit is None else _missed_shares(run.clusters, baseline.clusters, limit)
    elif baseline and limit is not None:
        logger.warning("The baseline of %s has no clusters' sizes, so max_share_change is not checked", run.labelling)
    return {"baseline_score": baseline and baseline.score, "changes": found, "passed": not missed, "missed": missed}


def _missed_shares(now: Census, earlier: Census, limit: float) -> list[str]:
    # A dense group among the noise is reported, but it is no cluster of the labelling.
    past = [row for row in cluster_changes(now._replace(dense_noise=[]), earlier, limit) if row["significant"]]
    clauses = [f"{text.change(row)}, past max_share_change {limit:g}" for row in past[: text.CHANGES_NAMED]]
    return clauses + [f"so are {len(past) - len(clauses):,} more clusters"] * (len(past) > len(clauses))


def missed_thresholds(run: Record, thresholds: Thresholds, baseline: Record | None) -> list[str]:
    """A sentence for each threshold that was missed."""
    missed, limits = [], thresholds.model_dump(exclude_none=True)
    for name, (attribute, title, form) in MEASURES.items():
        value = getattr(run, attribute)
        stated = f"{title} {value:{form}}" if name == "score" else f"{title}, {value:{form}},"
        if value < limits.get(key := f"min_{name}", value):
            missed.append(f"{stated} is below {key} {limits[key]:g}")
        if value > limits.get(key := f"max_{name}", value):
            missed.append(f"{stated} is above {key} {limits[key]:g}")
        if baseline is None:
            continue
        before = getattr(baseline, attribute)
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
