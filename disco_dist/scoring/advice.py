"""What to try when a labelling does not beat chance."""

from collections.abc import Mapping
from typing import Any

from disco_dist.metrics import METRICS

AMPLE_DIMENSIONS = 10  # in more, gaps in density are rare


def can_be_smoothed(metric: str, dimensions: int) -> bool:
    """Whether `smooth` is worth a try, for points that have this many columns."""
    return dimensions > AMPLE_DIMENSIONS and not METRICS[metric].measure


def next_step(settings: Mapping[str, Any], n_columns: int, may_tune: bool = True) -> str:
    """What to try for a labelling that is not separated on a tree of these settings."""
    metric, dimensions = METRICS[settings["metric"]], settings.get("pca") or n_columns
    steps = []
    if not (settings.get("smooth") or metric.measure):
        is_wide = can_be_smoothed(metric.name, n_columns)
        steps += ["--smooth (smooth=True), which opens gaps in embeddings"] * is_wide
        steps += ["fewer dimensions, with --pca 2 (pca=2)"] * (dimensions > 2 and not is_wide)
        has_one_unit = settings.get("standardize") or metric.on_sphere
        steps += ["--standardize, if the columns' units differ"] * (dimensions > 1 and not has_one_unit)
    steps += ["tune, which searches for a labelling that is separated"] * may_tune
    return f"Try {'; or '.join(steps)}." if steps else ""
