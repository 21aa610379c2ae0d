"""Check approximate neighbour lists against exact searches from a sample, and say which points must search again."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.building.approximate import exact_queries
from disco_dist.building.blocks import Blocks
from disco_dist.building.search.interface import Search
from disco_dist.execution.runner import Runner
from disco_dist.storage.records import WORK

AUDIT = f"{WORK}/audit"
SAMPLE_SIZE = 1000
# A score is a ratio of distances, so it errs by about as much as they do, relatively.
MEAN_ERROR_BAR = 3e-4
TAIL_ERROR_BAR = 0.01

logger = logging.getLogger("disco_dist")


def latest_pass(blocks: Blocks) -> int:
    """That an interrupted run had begun."""
    return max((int(name) for name in blocks.records.finished(AUDIT) if name.isdecimal()), default=0)


def audit_lists(search: Search, runner: Runner) -> dict[str, Any] | None:
    """The findings, or None if some points must go back for another pass."""
    blocks = search.blocks
    if blocks.audit_pass:
        blocks.records.remove(replace(blocks, audit_pass=blocks.audit_pass - 1).lists_folder)
    positions = np.sort(blocks.rng(4).choice(blocks.n_points, min(SAMPLE_SIZE, blocks.n_points), replace=False))
    listed = blocks.gather(runner, "Audit", positions, Blocks.distances)[0][:, : _depth(blocks)]
    if not blocks.records.has(f"{AUDIT}/exact"):
        limits = listed[:, -1].copy()
        exact = exact_queries.exact_distances(search, runner, "Audit", positions, limits, _depth(blocks), writable=True)
        blocks.records.write(f"{AUDIT}/exact", {"distances": exact})
    (exact,) = blocks.records.read(f"{AUDIT}/exact", "distances")
    errors = _relative_errors(blocks, listed[:, -1], exact[:, -1])
    if search.lists_are_exact or (errors.mean() <= MEAN_ERROR_BAR and np.quantile(errors, 0.99) <= TAIL_ERROR_BAR):
        return _findings(blocks, listed, exact)
    logger.info("The audit found core distances %.2f%% too large on average; searching harder.", 100 * errors.mean())
    blocks.records.write(
        f"{AUDIT}/{blocks.audit_pass + 1}", {"from": np.array([_first_doubtful(listed[:, -1], errors)])}
    )
    return None


def sent_back(blocks: Blocks, distances: Floats) -> Array:
    """Of the points with these lists, those that search again in this pass."""
    (least,) = blocks.records.read(f"{AUDIT}/{blocks.audit_pass}", "from")
    return np.flatnonzero(distances[:, _depth(blocks) - 1] >= least)


def _depth(blocks: Blocks) -> int:
    """At least 5, since the tree needs good lists even where min_points is 1."""
    return min(max(blocks.settings.min_points, 5), blocks.n_points)


def _first_doubtful(listed: Floats, errors: Floats) -> float:
    """Errors often lie in the sparse points alone. Those denser than the result meet a third of both bars."""
    order = np.argsort(listed)
    errors = errors[order]
    within = np.cumsum(errors) <= MEAN_ERROR_BAR / 3 * len(errors)
    within &= np.cumsum(errors > TAIL_ERROR_BAR) <= 0.01 / 3 * len(errors)
    trusted = int(within.sum()) - len(errors) // 50  # a margin, as the sample only hints at where errors begin
    return float(listed[order[min(trusted, len(order) - 1)]]) if trusted > 0 else 0.0


def _relative_errors(blocks: Blocks, listed: Floats, exact: Floats) -> Floats:
    listed, exact = blocks.geometry.to_distance(listed), blocks.geometry.to_distance(exact)
    return np.asarray(np.divide(listed - exact, listed, out=np.zeros(len(listed)), where=listed > exact))


def _findings(blocks: Blocks, listed: Floats, exact: Floats) -> dict[str, Any]:
    rank = blocks.settings.min_points - 1
    errors = _relative_errors(blocks, listed[:, rank], exact[:, rank])
    # By distance, so that a tie counts as found. The first entry is the point itself.
    found = listed[:, 1:] <= exact[:, -1:] * (1 + 1e-12)
    return {
        "rows": len(listed),
        "recall": float(found.mean()) if found.size else 1.0,
        "core_error_mean": float(errors.mean()),
        "core_error_p99": float(np.quantile(errors, 0.99)),
        "core_error_max": float(errors.max()),
        "extra_passes": blocks.audit_pass,
    }
