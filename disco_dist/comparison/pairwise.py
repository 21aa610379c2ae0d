"""Silhouette and Dunn, which share one pass over pairs of clustered points."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.comparison.kernels import pair_sums
from disco_dist.comparison.members import Members, Value
from disco_dist.execution.runner import Runner
from disco_dist.kernels import threads

TASK_BYTES = 32 << 20  # for the queries and their sums
MOST_QUERIES = 2048
FEWEST_TASKS = 4
TILE = 128  # queries that share a kernel call; their coordinates stay in the CPU's cache
VALUES_PER_CALL = 1 << 17
FEWEST_FOR_PRODUCTS, PRODUCT_ROWS = 16, 512


class _Found(NamedTuple):
    silhouettes: Floats
    separation: float
    diameter: float


def silhouette_and_dunn(members: Members, runner: Runner, sample_size: int | None) -> dict[str, Value]:
    """Both indices; or with a `sample_size`, Silhouette alone, from that many members against all others."""
    count = members.count
    if members.n_clusters == count:
        return dict.fromkeys(("silhouette", "dunn"), Value(math.nan, "every cluster is a single point"))
    chosen: Array | range = range(count)
    if sample_size is not None and sample_size < count:
        chosen = np.sort(members.blocks.rng().choice(count, sample_size, replace=False))
    fitting = TASK_BYTES // (8 * (members.n_clusters + 2 * members.blocks.dimensions))
    per_task = max(1, min(fitting, MOST_QUERIES, -(-len(chosen) // FEWEST_TASKS)))
    batches = [chosen[batch] for batch in threads.slices(len(chosen), per_task)]
    found = runner.map("Distances between points", _measure, (members, len(chosen) < count), batches)
    silhouettes = np.concatenate([part.silhouettes for part in found])
    mean = float(silhouettes.mean())
    if len(chosen) < count:
        error = math.sqrt(silhouettes.var(ddof=1) / len(chosen) * (1 - len(chosen) / count))
        return {"silhouette": Value(mean, f"estimated from {len(chosen):,} of {count:,} points", error)}
    separation, diameter = min(part.separation for part in found), max(part.diameter for part in found)
    dunn = Value(separation / diameter) if diameter else Value(math.nan, "no cluster has any extent")
    return {"silhouette": Value(mean), "dunn": dunn}


def _measure(shared: tuple[Members, bool], chosen: Array | range) -> _Found:
    members, is_sampled = shared
    precision = np.float32 if is_sampled else np.float64  # a sample errs far more than float32 does
    blocks = members.blocks
    form = blocks.metric.pair_form
    points, clusters = members.gather(np.asarray(chosen))
    uses_products = blocks.dimensions >= FEWEST_FOR_PRODUCTS and blocks.metric.norm.is_squared
    parts = threads.slices(len(points), len(points) if uses_products else TILE)
    tiles = [pair_sums.begin(points[part], clusters[part], members.n_clusters) for part in parts]
    adders = [
        pair_sums.by_products(tile, form, precision)
        if uses_products
        else partial(pair_sums.add_targets, tile, form=form)
        for tile in tiles
    ]
    step_rows = PRODUCT_ROWS if uses_products else max(1, VALUES_PER_CALL // blocks.dimensions)
    for block in members.occupied:
        block_points, (places, clusters) = blocks.points(block), members.of_block(block)
        for step in threads.slices(len(places), step_rows):
            targets = block_points[places[step]].astype(np.float64, copy=False)
            for add in adders:
                threads.stop_if_asked()
                add(targets, clusters[step])
    sizes = members.sizes()
    return _Found(
        np.concatenate([pair_sums.silhouettes(tile, sizes) for tile in tiles]),
        min(float(tile.nearest_other.min()) for tile in tiles),
        max(float(tile.farthest_own.max()) for tile in tiles),
    )
