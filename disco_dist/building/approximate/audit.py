"""Check approximate neighbour lists against exact searches from a sample that had no say in how they were made."""

import logging
import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.building.approximate.exact_queries import exact_distances
from disco_dist.building.blocks import Blocks
from disco_dist.building.rounds import DOUBTS
from disco_dist.building.search.interface import AuditSample, Search
from disco_dist.execution.runner import Runner
from disco_dist.storage.records import WORK

ORDERS = f"{WORK}/orders"
SAMPLE_SIZE, LARGEST_SAMPLE, ROWS_PER_AUDITED = 1500, 4000, 250
# Shares of the tolerance. A score is a ratio of distances, so it errs by at most as much as they do, relatively.
AIM, PASS_MARK = 0.4, 0.85  # the aim leaves room for the next sample's own error, and the mark for that of the edges
UNSEEN_ERROR = 0.03  # of a core distance, in the rows that a sample may overlook: two in its own number

logger = logging.getLogger("disco_dist")


class Findings(NamedTuple):
    shown: dict[str, Any]
    positions: Array
    errors: Floats


def latest_pass(blocks: Blocks) -> int:
    """That an interrupted run had begun."""
    return max(map(int, blocks.records.finished(ORDERS)), default=0)


def audit_lists(search: Search, runner: Runner) -> Findings | None:
    """None if the lists need another pass, whose orders the sample has then shaped."""
    blocks, number = search.blocks, search.blocks.audit_pass
    if number:
        blocks.records.remove(replace(blocks, audit_pass=number - 1).lists_folder)
    size = min(max(SAMPLE_SIZE, blocks.n_points // ROWS_PER_AUDITED), LARGEST_SAMPLE, blocks.n_points)
    positions = np.sort(blocks.rng(4, number).choice(blocks.n_points, size, replace=False))
    listed = blocks.gather(runner, "Audit", positions, Blocks.distances)[0][:, : audited_depth(blocks)]
    exact = exact_distances(search, runner, "Audit", positions, listed[:, -1].copy(), listed.shape[1])
    errors, tolerance = relative_errors(blocks, listed[:, -1], exact[:, -1]), blocks.settings.tolerance
    crosses_borders = number > 0 or len(blocks.numbers) == 1
    if crosses_borders and (upper_mean(errors, blocks.n_points) <= PASS_MARK * tolerance or _was_exact(blocks)):
        return Findings(_shown(blocks, listed, exact), positions, errors)
    if crosses_borders:
        logger.info("The audit found core distances %.2f%% too large on average; searching on.", 100 * errors.mean())
    target = AIM * tolerance / 2**number if _unseen(len(errors), blocks.n_points) < AIM * tolerance else 0.0
    blocks.records.write(f"{ORDERS}/{number + 1}", search.try_harder(AuditSample(positions, exact), target, runner))
    return None


def audited_depth(blocks: Blocks) -> int:
    """At least 5, since the tree needs good lists even where min_points is 1."""
    return min(max(blocks.settings.min_points, 5), blocks.n_points)


def relative_errors(blocks: Blocks, listed: Floats, exact: Floats) -> Floats:
    listed, exact = blocks.geometry.to_distance(listed), blocks.geometry.to_distance(exact)
    return np.asarray(1 - np.divide(exact, listed, out=np.ones(len(listed)), where=listed > exact))


def upper_mean(errors: Floats, n_points: int) -> float:
    """What the mean over all points stays below, with a confidence of about 97%."""
    unsampled = 1 - len(errors) / n_points
    return float(errors.mean() + 2 * errors.std() * math.sqrt(unsampled / len(errors)) + _unseen(len(errors), n_points))


def known_errors(blocks: Blocks, findings: Findings, runner: Runner) -> dict[str, Any]:
    """For the manifest: the audited rows that were wrong, by how much, and the likely effect of unproven edges."""
    wrong = findings.errors > 0
    (rows,) = blocks.gather(runner, "Audit", findings.positions[wrong], Blocks.rows) if wrong.any() else (np.empty(0),)
    doubts = [blocks.records.read(f"{DOUBTS}/{name}", "effect")[0] for name in sorted(blocks.records.finished(DOUBTS))]
    return {
        "audited": len(wrong),
        "rows": rows.tolist(),
        "core": findings.errors[wrong].tolist(),
        "edges": float(np.sum(doubts)),
        "exact_lists": _was_exact(blocks),
    }


def _unseen(n_audited: int, n_points: int) -> float:
    return 2 * UNSEEN_ERROR / n_audited * (1 - n_audited / n_points)


def _was_exact(blocks: Blocks) -> bool:
    return bool(blocks.audit_pass) and not blocks.records.read(f"{ORDERS}/{blocks.audit_pass}", "exact_from")[0][0]


def _shown(blocks: Blocks, listed: Floats, exact: Floats) -> dict[str, Any]:
    rank = blocks.settings.min_points - 1
    errors = relative_errors(blocks, listed[:, rank], exact[:, rank])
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
