"""How far the mean score from an approximate tree may lie from the exact one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from disco_dist.building.approximate.audit import PATH_FACTOR, upper_mean
from disco_dist.scoring.scores import Scored


def estimate_error(known: Mapping[str, Any], scored: Scored, n_points: int) -> float:
    """`known` is what the audit and the edge search left in the manifest."""
    magnitude, wrong = scored.spread(np.array(known["rows"], np.int64))
    # A score is ±(1 - ratio), so a relative error in one distance moves it by that error times the ratio.
    errors, moved = np.zeros((2, known["audited"]))
    errors[: len(known["rows"])] = known["core"]
    moved[: len(known["rows"])] = known["core"] * (1 - np.abs(wrong))
    # A wrong core distance also lies on other points' paths, so it is weighed by the average ratio as well.
    on_paths = PATH_FACTOR * (1 - magnitude) * upper_mean(errors, n_points)
    cores = 0.0 if known["exact_lists"] else max(upper_mean(moved, n_points), on_paths)
    return float(cores + known["edges"])
