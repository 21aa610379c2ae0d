"""How each cluster has changed between two labellings whose labels mean the same, beyond sampling error."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

KINDS = "vanished", "new", "shrunk", "grown", "kept"
NOTABLE = 0.1  # of a cluster's share of the rows
FALSE_ALARMS = 0.001  # the chance that sampling error alone marks any of the clusters, each way
MOST_LISTED = 1000
COLUMNS = "label", "change", "size", "earlier_size", "share_change", "score", "earlier_score", "significant", "rows"

Change = dict[str, Any]


class Census(NamedTuple):
    """What a later comparison needs of a result."""

    n_points: int
    labels: list[int | str]
    sizes: list[int]
    scores: list[float]
    dense_noise: list[dict[str, Any]]  # each group's size, mean_score and rows


def cluster_changes(now: Census, earlier: Census, beyond: float = NOTABLE) -> list[Change]:
    """A row per cluster of either, the greatest changes first. Those whose share is within `beyond` are kept."""
    ours, theirs = (dict(zip(map(str, own.labels), zip(*own[1:4], strict=True), strict=True)) for own in (now, earlier))
    absent, names = (None, 0, None), list(ours | theirs)
    pairs = [(ours.get(name, absent), theirs.get(name, absent)) for name in names]
    sizes = np.array([[own[1], other[1]] for own, other in pairs], np.int64).reshape(-1, 2)
    directions = _directions(sizes, now.n_points / earlier.n_points, beyond)
    changes = []
    for ((label, size, score), (old_label, old_size, old_score)), direction in zip(pairs, directions, strict=True):
        kind = "new" if not old_size else "vanished" if not size else ("kept", "grown", "shrunk")[direction]
        share_change = size / now.n_points * earlier.n_points / old_size - 1 if old_size else None
        values = label if size else old_label, kind, size, old_size, share_change, score, old_score, bool(direction)
        changes.append(dict(zip(COLUMNS, (*values, None), strict=True)))
    unmatched = [group["size"] for group in earlier.dense_noise]
    for number, group in enumerate(now.dense_noise, 1):
        # Groups have no names to be found by, so an earlier one of about the same share counts as the same.
        sizes = np.array([[group["size"], size] for size in unmatched], np.int64).reshape(-1, 2)
        if 0 in (directions := _directions(sizes, now.n_points / earlier.n_points, NOTABLE)):
            del unmatched[directions.index(0)]
            continue
        values = f"dense noise {number}", "new", group["size"], 0, None, group["mean_score"], None, True
        changes.append(dict(zip(COLUMNS, (*values, group["rows"]), strict=True)))
    return sorted(changes, key=lambda row: (row["change"] == "kept", -abs(row["size"] - row["earlier_size"])))


def _directions(sizes: Any, rows_ratio: float, beyond: float) -> list[int]:
    """Per pair of sizes, 1 or -1 if its share has surely risen or fallen by more than `beyond`, and otherwise 0."""
    from scipy.special import bdtr

    # Given a cluster's rows in both labellings, its count in either is binomial.
    rising, falling = (rows_ratio * factor for factor in (1 + beyond, max(0, 1 - beyond)))
    level, totals = FALSE_ALARMS / max(1, len(sizes)), sizes.sum(axis=1)
    has_risen = bdtr(sizes[:, 1], totals, 1 / (1 + rising)) < level
    return list(has_risen.astype(int) - (bdtr(sizes[:, 0], totals, falling / (1 + falling)) < level))


def summarise(changes: list[Change]) -> dict[str, Any]:
    """The changes as a summary has them."""
    counts = Counter(row["change"] for row in changes)
    return {"counts": {kind: counts[kind] for kind in KINDS}, "clusters": changes[:MOST_LISTED]}
