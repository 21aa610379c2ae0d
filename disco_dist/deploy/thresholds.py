"""Judging a run against a job's thresholds and its history."""

from collections.abc import Sequence

from disco_dist.deploy.history import Record
from disco_dist.deploy.job_file import Thresholds

# By the name in the thresholds' keys: what messages call it, and its format.
MEASURES = {
    "score": ("score", ".6f"),
    "rows": ("the number of rows", ",d"),
    "clusters": ("the number of clusters", ",d"),
    "noise": ("the share of noise", ".4f"),
}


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
