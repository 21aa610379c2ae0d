"""Check approximate neighbour lists against exact searches from a sample, and search harder until they pass."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from disco_dist.arrays import Array, Floats
from disco_dist.execution.runner import Runner
from disco_dist.stages import neighbours, probe
from disco_dist.stages.job import Job
from disco_dist.storage.records import WORK

AUDIT = f"{WORK}/audit"
SAMPLE_SIZE = 1000
# A score is a ratio of distances, so it errs by about as much as they do, relatively.
MEAN_ERROR_BAR = 3e-4
TAIL_ERROR_BAR = 0.01

logger = logging.getLogger("disco_dist")


def audited_neighbours(job: Job, runner: Runner) -> tuple[Job, dict[str, Any]]:
    """Returns the job at the effort that passed, and the audit's findings."""
    positions = np.sort(job.rng(4).choice(job.n_points, min(SAMPLE_SIZE, job.n_points), replace=False))
    depth = job.audited_depth
    while True:
        finished = job.records.finished(AUDIT)
        if str(job.effort) not in finished:
            neighbours.find_neighbours(job, runner)
            (listed,) = probe.gather(job, runner, "Audit", _listed_distances, positions)
            job.records.write(f"{AUDIT}/{job.effort}", {"distances": listed[:, :depth]})
        if job.effort:
            job.records.remove(replace(job, effort=job.effort - 1).lists_folder)
        (listed,) = job.records.read(f"{AUDIT}/{job.effort}", "distances")
        if "exact" not in finished:
            exact = probe.exact_distances(job, runner, "Audit", positions, listed[:, -1].copy(), depth, writable=True)
            job.records.write(f"{AUDIT}/exact", {"distances": exact})
        (exact,) = job.records.read(f"{AUDIT}/exact", "distances")
        errors = _relative_errors(job, listed[:, -1], exact[:, -1])
        passed = errors.mean() <= MEAN_ERROR_BAR and np.quantile(errors, 0.99) <= TAIL_ERROR_BAR
        if passed or neighbours.probes(job) is None:
            return job, _findings(job, listed, exact)
        logger.info(
            "The audit found core distances %.2f%% too large on average; searching harder.", 100 * errors.mean()
        )
        job = replace(job, effort=job.effort + 1, redo_from=_first_doubtful(listed[:, -1], errors))


def _first_doubtful(listed: Floats, errors: Floats) -> float:
    """Errors often lie in the sparse points alone. Those denser than the result meet a third of both bars."""
    order = np.argsort(listed)
    errors = errors[order]
    within = np.cumsum(errors) <= MEAN_ERROR_BAR / 3 * len(errors)
    within &= np.cumsum(errors > TAIL_ERROR_BAR) <= 0.01 / 3 * len(errors)
    trusted = int(within.sum()) - len(errors) // 50  # a margin, as the sample only hints at where errors begin
    return float(listed[order[min(trusted, len(order) - 1)]]) if trusted > 0 else 0.0


def _listed_distances(job: Job, block: int) -> tuple[Array, ...]:
    return job.records.view(f"{job.lists_folder}/{block}", "distances")


def _relative_errors(job: Job, listed: Floats, exact: Floats) -> Floats:
    listed, exact = job.geometry.to_distance(listed), job.geometry.to_distance(exact)
    return np.asarray(np.divide(listed - exact, listed, out=np.zeros(len(listed)), where=listed > exact))


def _findings(job: Job, listed: Floats, exact: Floats) -> dict[str, Any]:
    rank = job.settings.min_points - 1
    errors = _relative_errors(job, listed[:, rank], exact[:, rank])
    # By distance, so that a tie counts as found. The first entry is the point itself.
    found = listed[:, 1:] <= exact[:, -1:] * (1 + 1e-12)
    return {
        "rows": len(listed),
        "recall": float(found.mean()) if found.size else 1.0,
        "core_error_mean": float(errors.mean()),
        "core_error_p99": float(np.quantile(errors, 0.99)),
        "core_error_max": float(errors.max()),
        "extra_passes": job.effort,
    }
