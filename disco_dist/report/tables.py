"""A result's tables as rows of text, shared by the terminal and the page."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array
from disco_dist.report.text import LONGEST_LABEL, distance, number, printable
from disco_dist.result import Result


class Row(NamedTuple):
    label: str
    size: str
    mean_score: str
    share_below_zero: str
    max_core_distance: str
    main_rival: str


CLUSTER_HEADINGS = Row("Cluster", "Size", "Mean score", "Below zero", "Largest core distance", "Main rival")


def cluster_rows(result: Result, positions: Iterable[int], longest: int = LONGEST_LABEL) -> list[Row]:
    """Position -1 is the noise."""
    table = result.cluster_arrays
    labels, rivals = table["label"], table["main_rival"]
    return [
        Row(
            "(noise)" if position == -1 else printable(labels[position], longest),
            f"{table['size'][position]:,}",
            number(table["mean_score"][position], "+.3f"),
            number(table["share_below_zero"][position], ".1%"),
            distance(table["max_core_distance"][position]),
            printable(labels[rivals[position]], longest) if rivals[position] >= 0 else "-",
        )
        for position in positions
    ]


def largest(result: Result, count: int) -> Array:
    return np.argsort(-result.cluster_arrays["size"][:-1], kind="stable")[:count]


def weakest_and_largest(result: Result, count: int) -> Array:
    """Up to `count` clusters, weakest first. Half are the largest, since the weakest of many are often tiny."""
    by_weakness = result.weakest(result.summary["n_clusters"])
    chosen = np.isin(by_weakness, largest(result, count // 2))
    chosen[np.flatnonzero(~chosen)[: count - chosen.sum()]] = True
    return by_weakness[chosen]
