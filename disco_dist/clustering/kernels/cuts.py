"""Flat clusterings from a dendrogram: the cut at a height, and DBSCAN's border points."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Floats, Indices
from disco_dist.dendrogram.kernels.merges import Dendrogram
from disco_dist.kernels.codes import NOISE, OMITTED
from disco_dist.kernels.jit import kernel


class Sizes(NamedTuple):
    """Per merge, the number of points under it, and under its smaller child."""

    whole: Indices
    smaller: Indices


class BorderLinks(NamedTuple):
    """Row `border` is within reach of core point `core` from `eps` upward. A row's nearer cores come first."""

    border: Indices
    core: Indices
    eps: Floats


@kernel
def merge_sizes(tree: Dendrogram) -> Sizes:
    whole, smaller = np.zeros(len(tree.height), np.int32), np.ones(len(tree.height), np.int32)
    for slot in tree.row_slot:
        if slot >= 0:
            whole[slot >> 1] += 1
    for merge in range(len(whole) - 1, 0, -1):
        slot = tree.merge_slot[merge]
        whole[slot >> 1] += whole[merge]
        if slot & 1:
            smaller[slot >> 1] = whole[merge]
    return Sizes(whole, smaller)


@kernel
def cut(tree: Dendrogram, core: Floats, eps: float) -> Indices:
    """Per row, a number below twice the rows that it shares with the core points it is connected to at `eps`.

    A row whose core distance is above `eps` gets NOISE, and one without a core distance OMITTED.
    """
    top = np.empty(len(tree.height), np.int32)  # the slot of the highest merge above that is within eps
    for merge in range(len(top)):
        slot = tree.merge_slot[merge]
        top[merge] = top[slot >> 1] if merge and tree.height[slot >> 1] <= eps else max(slot, 0)
    groups = np.empty(len(core), np.int32)
    for row in range(len(core)):
        slot = tree.row_slot[row]
        if core[row] <= eps:
            groups[row] = top[slot >> 1] if slot >= 0 and tree.height[slot >> 1] <= eps else max(slot, 0)
        else:
            groups[row] = NOISE if core[row] > eps else OMITTED
    return groups


@kernel
def border_links(rows: Indices, core: Floats, distances: Floats, others: Indices, other_core: Floats) -> BorderLinks:
    """The listed neighbours that are a point's nearest core point at some eps: about one per point.

    The last three arguments are (points, k), by ascending distance. Ties go to the lower row.
    """
    width = distances.shape[1]
    border, linked, eps = [np.int32(0)][:0], [np.int32(0)][:0], [0.0][:0]
    ranks = np.empty(width, np.int32)
    for point in range(len(rows)):
        count = 0
        while count < width and distances[point, count] < core[point]:
            place = count
            while (
                place
                and distances[point, ranks[place - 1]] == distances[point, count]
                and others[point, ranks[place - 1]] > others[point, count]
            ):
                ranks[place] = ranks[place - 1]
                place -= 1
            ranks[place] = count
            count += 1
        lowest = core[point]
        for rank in ranks[:count]:
            reached_at = max(distances[point, rank], other_core[point, rank])
            if reached_at < lowest:
                lowest = reached_at
                border.append(rows[point])
                linked.append(others[point, rank])
                eps.append(reached_at)
    return BorderLinks(np.array(border), np.array(linked), np.array(eps))


@kernel
def attach_borders(groups: Indices, links: BorderLinks, eps: float) -> None:
    """Give each NOISE row the group of its nearest core point within `eps`, in place."""
    for link in range(len(links.eps)):
        if links.eps[link] <= eps and groups[links.border[link]] == NOISE:
            groups[links.border[link]] = groups[links.core[link]]


@kernel
def number_by_first_row(groups: Indices) -> Indices:
    """Renumber groups from 0 in the order of their first rows, in place, and return each old number's new one.

    Equal clusterings then have equal labels, however they were found. Negative entries stay.
    """
    numbers = np.full(max(int(groups.max()), 0) + 1, NOISE, np.int32)
    count = 0
    for row in range(len(groups)):
        group = groups[row]
        if group >= 0:
            if numbers[group] < 0:
                numbers[group] = count
                count += 1
            groups[row] = numbers[group]
    return numbers
