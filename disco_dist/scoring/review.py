"""What to look at in a labelling: points that may be mislabelled, clusters that join two groups, and dense noise."""

from collections.abc import Callable

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.blocks import Blocks
from disco_dist.dendrogram.kernels.merges import Dendrogram
from disco_dist.execution.runner import Runner
from disco_dist.kernels.codes import NOISE, OMITTED
from disco_dist.scoring.kernels.cluster_distances import path_heads
from disco_dist.scoring.kernels.point_scores import ROUNDING
from disco_dist.scoring.kernels.unnamed_groups import SMALLEST_GROUP, group_per_merge, top_splits

MOST_DOUBTFUL, VOTERS = 10_000, 20
MOST_LISTED, EXAMPLES = 100, 5


def doubtful_points(
    blocks: Blocks, codes: Indices, scores: Floats, open_runner: Callable[[], Runner]
) -> dict[str, Array]:
    """The table of clustered points that score no more than 0, with the vote of their neighbours."""
    rows = np.flatnonzero((scores <= ROUNDING) & (codes >= 0))
    if len(rows) > MOST_DOUBTFUL:
        rows = np.sort(rows[np.argpartition(scores[rows], MOST_DOUBTFUL)[:MOST_DOUBTFUL]])
    votes = np.empty((0, 1), np.int32)
    if len(rows):
        positions, row_at = blocks.find(rows)
        with open_runner() as runner:
            (neighbours,) = blocks.gather(runner, "Reading neighbours", positions, Blocks.neighbours, is_light=True)
        rows, neighbours = row_at[positions].astype(np.int64), neighbours[:, : VOTERS + 1]
        votes = np.where((neighbours == positions[:, None]) | (neighbours < 0), OMITTED, codes[row_at[neighbours]])
    is_cast, own = votes != OMITTED, codes[rows]
    alike = (votes[:, :, None] == votes[:, None, :]).sum(axis=2) * is_cast
    # Of labels with as many votes, the nearest neighbour's wins.
    suggested = np.where(is_cast.any(axis=1), votes[np.arange(len(rows)), alike.argmax(axis=1)], own)
    agreement = (votes == own[:, None]).sum(axis=1) / is_cast.sum(axis=1).clip(1)
    order = np.lexsort((rows, scores[rows], agreement))
    order = order[((suggested != own) | (scores[rows] < -ROUNDING))[order]]
    return {"row": rows[order], "suggested": suggested[order].astype(np.int32), "agreement": agreement[order]}


def joined_clusters(
    tree: Dendrogram, members: Indices, starts: Array, largest_core: Floats, b: Floats
) -> dict[str, Array]:
    """The table of clusters whose two groups are farther apart than any core distance of theirs, and than a rival."""
    gap, place = top_splits(tree, path_heads(tree.merge_slot), members, starts)
    is_group = np.minimum(place - starts[:-1], starts[1:] - place) > 1  # a lone point is among the doubtful ones
    apart = np.flatnonzero((gap > largest_core) & is_group)
    if len(apart):
        apart = apart[np.fmin.reduceat(b[members], starts[:-1])[apart] <= gap[apart] * (1 + ROUNDING)]
    apart = apart[np.argsort(-np.diff(starts)[apart], kind="stable")[:MOST_LISTED]]
    examples, sizes = np.full((len(apart), EXAMPLES), -1), np.zeros(len(apart), np.int64)
    for number, cluster in enumerate(apart):
        group = min(members[place[cluster] : starts[cluster + 1]], members[starts[cluster] : place[cluster]], key=len)
        sizes[number], examples[number, : len(group)] = len(group), np.sort(group)[:EXAMPLES]
    return {"cluster": apart, "group_size": sizes, "gap": gap[apart], "rows": examples}


def dense_noise(
    tree: Dendrogram, codes: Indices, scores: Floats, far: Callable[[], Floats], bar: float
) -> dict[str, Array]:
    """The table of dense, separate groups among the noise, the largest first."""
    rows = np.flatnonzero(codes == NOISE)
    if len(rows) < SMALLEST_GROUP:
        return {}
    group = group_per_merge(tree, codes, bar)[tree.row_slot[rows] >> 1]
    if (group >= 0).any():  # rounded values make dense rows along a cluster's edge, but those are not far from it
        group[far()[rows] <= 0] = -1
    rows, (_, number, sizes) = rows[group >= 0], np.unique(group[group >= 0], return_inverse=True, return_counts=True)
    listed = np.argsort(-sizes, kind="stable")[: min(MOST_LISTED, np.sum(sizes >= SMALLEST_GROUP))]
    starts = np.cumsum(sizes) - sizes
    examples = rows[np.lexsort((scores[rows], number))][starts[listed, None] + np.arange(EXAMPLES)]  # the densest
    table = {"size": sizes[listed], "mean_score": (np.bincount(number, scores[rows]) / sizes)[listed], "rows": examples}
    return table if len(listed) else {}
