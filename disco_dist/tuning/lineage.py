"""Keeping the numbers of an earlier model's clusters in a new clustering."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.kernels.codes import NOISE, OMITTED
from disco_dist.options import Options
from disco_dist.storage import result_store
from disco_dist.storage.location import Location
from disco_dist.tuning.predicting import by_name, predict_all, read_model


class Predecessors(NamedTuple):
    """The clusters of an earlier model."""

    labels: Indices  # that it gives to the rows at hand
    shares: Floats  # per number, of its own points
    next_number: int


def read_predecessors(location: Location, X: Any, options: Options) -> Predecessors:
    model, lineage = read_model(location), result_store.open_verified(location).attributes["tuning"].get("lineage")
    shares = np.bincount(model.labels[model.labels >= 0]) / len(model.labels)
    labels = predict_all(model, X, True, by_name(model, options)).labels
    return Predecessors(labels, shares, lineage["next_number"] if lineage else len(shares))


def renumber(labels: Indices, earlier: Predecessors) -> tuple[Indices, dict[str, Any]]:
    """The labels under their predecessors' numbers or unused ones, and the splits and merges as JSON.

    Two clusters are linked if they share most of the smaller's rows. The links with the most rows pass on a number.
    """
    sizes, width = np.bincount(labels[labels >= 0]), max(1, len(earlier.shares))
    # At least its earlier share, or a few strays would pass on the number of a cluster that has vanished.
    old_sizes = np.bincount(earlier.labels[earlier.labels >= 0], minlength=len(earlier.shares))
    old_sizes = np.maximum(old_sizes, earlier.shares * len(labels))
    in_both = (labels >= 0) & (earlier.labels >= 0)
    pairs, shared = np.unique(labels[in_both].astype(np.int64) * width + earlier.labels[in_both], return_counts=True)
    links = np.column_stack(np.divmod(pairs, width))
    is_linked = 2 * shared > np.minimum(sizes[links[:, 0]], old_sizes[links[:, 1]])
    numbers, heirs, sources = np.full(len(sizes), -1), defaultdict(list), defaultdict(list)
    free = set(np.flatnonzero(earlier.shares).tolist())
    for cluster, old in links[is_linked][np.argsort(-shared[is_linked], kind="stable")].tolist():
        heirs[old].append(cluster)
        sources[cluster].append(old)
        if numbers[cluster] < 0 and old in free:
            free.remove(old)
            numbers[cluster] = old
    n_new = int((numbers < 0).sum())
    numbers[numbers < 0] = earlier.next_number + np.arange(n_new)
    return np.append(numbers, [OMITTED, NOISE]).astype(np.int32)[labels], {
        "splits": [{"cluster": old, "parts": numbers[own].tolist()} for old, own in heirs.items() if len(own) > 1],
        "merges": [{"cluster": int(numbers[new]), "parts": own} for new, own in sources.items() if len(own) > 1],
        "next_number": earlier.next_number + n_new,
    }
