"""A row of figures per labelling, and the ranked table of them."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from disco_dist.comparison.members import Value
from disco_dist.inputs import Labels
from disco_dist.inputs.messages import counted
from disco_dist.kernels.codes import NOISE, OMITTED

COUNTS = ("n_clusters", "n_noise", "noise_share", "largest_cluster_share")
_BESIDE = {"disco": ("merit", "separated"), "silhouette": ("silhouette_se",)}


def counts(labels: Labels) -> dict[str, Any]:
    tally = np.bincount(np.asarray(labels.codes) - OMITTED, minlength=2)
    n_points = int(tally[1:].sum())
    return {
        "n_clusters": len(labels.names),
        "n_noise": int(tally[NOISE - OMITTED]),
        "noise_share": tally[NOISE - OMITTED] / n_points,
        "largest_cluster_share": tally[2:].max(initial=0) / n_points,
    }


def classic_columns(found: Mapping[str, Value], n_noise: int) -> dict[str, Any]:
    if not found:
        return {}
    columns: dict[str, Any] = {index: value.value for index, value in found.items()}
    if (silhouette := found.get("silhouette")) is not None:
        columns["silhouette_se"] = math.nan if math.isnan(silhouette.value) else silhouette.standard_error
    explained: dict[str, list[str]] = {}
    for index, value in found.items():
        if math.isnan(value.value):
            explained.setdefault(f"undefined, {value.note}", []).append(index)
            continue
        if n_noise:
            fate = "counted as 0" if index == "dbcv" else "left out"
            explained.setdefault(f"{counted(n_noise, 'noise point')} {fate}", []).append(index)
        if value.note:
            explained.setdefault(value.note, []).append(index)
    return columns | {"notes": "; ".join(f"{', '.join(indices)}: {note}" for note, indices in explained.items())}


def ranked(names: Sequence[str], rows: Sequence[Mapping[str, Any]], indices: Sequence[str]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, index=pd.Index(names, name="labelling"))
    measure = "disco" if "disco" in indices else indices[0]
    badness = frame[measure] if measure == "davies_bouldin" else -frame[measure]
    if "separated" in frame:
        badness = badness.rank(method="min") + len(frame) * ~frame["separated"]
    frame["rank"] = badness.rank(method="min", na_option="bottom").astype("Int64")
    measured = [column for index in indices for column in (index, *_BESIDE.get(index, ()))]
    order = ["rank", *measured, "ari", *COUNTS, "notes"]
    frame = frame[[column for column in order if column in frame]].sort_values("rank", kind="stable")
    if "separated" in frame and not frame["separated"].any():
        frame["rank"] = pd.Series(pd.NA, frame.index, "Int64")
    frame.attrs["ranked_by"] = measure
    return frame
