"""Judging a score against a job's thresholds and its history."""

from collections.abc import Sequence

from disco_dist.deploy.history import Record
from disco_dist.deploy.job_file import Thresholds


def find_baseline(
    history: Sequence[Record], thresholds: Thresholds, *, labelling: str, **scale: object
) -> Record | None:
    """The run that a drop is measured from. Only scores with the same settings in `scale` can be compared."""
    for record in reversed(history):
        comparable = record.labelling == labelling and all(getattr(record, name) == scale[name] for name in scale)
        if comparable and (record.passed or thresholds.baseline == "previous"):
            return record
    return None


def missed_thresholds(score: float, thresholds: Thresholds, baseline: Record | None) -> list[str]:
    """A sentence for each threshold that was missed."""
    missed = []
    if thresholds.min_score is not None and score < thresholds.min_score:
        missed.append(f"score {score:.6f} is below min_score {thresholds.min_score:g}")
    if thresholds.max_drop is not None and baseline is not None:
        # Rounded, so that 0.8 to 0.7 is a drop of 0.1, and another order of summation is no drop at all.
        drop = round(baseline.score - score, 12)
        if drop > thresholds.max_drop:
            missed.append(
                f"score {score:.6f} is {drop:.6f} below the {baseline.score:.6f} of "
                f"{baseline.time:%Y-%m-%d %H:%M %Z}, more than max_drop {thresholds.max_drop:g}"
            )
    return missed
