"""Running a job: one tree, a score for each labelling, then the verdict."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from disco_dist.api import build
from disco_dist.arrays import Indices
from disco_dist.deploy.cluster import check_installed, choose_cluster, connect
from disco_dist.deploy.history import Record, append_history, find_baseline, missed_thresholds, read_history
from disco_dist.deploy.job_file import JobFile
from disco_dist.errors import InputError
from disco_dist.execution.budget import tuning_bytes_per_row
from disco_dist.inputs import Labellings, Labels, read_labels
from disco_dist.options import Options, with_defaults
from disco_dist.reading import Input, file_options
from disco_dist.storage.atomic import replace_bytes
from disco_dist.storage.location import Location
from disco_dist.storage.lock import exclusive
from disco_dist.storage.result_store import check_stores
from disco_dist.tuning.predicting import read_model
from disco_dist.tuning.request import checked_request
from disco_dist.tuning.tuner import tune

SUMMARY_FORMAT = 1

logger = logging.getLogger(__name__)


def run_job(job: JobFile) -> dict[str, Any]:
    """Score every labelling, and return what is written to summary.json. A missed threshold is no error here."""
    out = Location.of(job.out)
    labellings = check_job(job)
    # Taken before the cluster starts, so that a run that overlaps last night's queues no workers.
    with exclusive(out):
        summaries = _score_labellings(job, labellings)
        now = datetime.now(UTC).replace(microsecond=0)
        history = read_history(_history_location(job))
        results = {name: summary | _judge(job, name, summary, history, now) for name, summary in summaries.items()}
        report = {
            "format_version": SUMMARY_FORMAT,
            "time": now.isoformat(),
            "passed": all(result["passed"] for result in results.values()),
            "labellings": results,
        }
        replace_bytes(out / "summary.json", json.dumps(report, indent=2).encode(), b"\n")
        # Last, so that a run that failed never becomes the baseline of its own rerun.
        append_history(_history_location(job), [_record(job, name, result, now) for name, result in results.items()])
    return report


def check_job(job: JobFile) -> Labellings:
    """Find what would otherwise fail only after the wait in the queue."""
    if job.tree is not None and Location.of(job.tree) == Location.of(job.out):
        raise InputError("'tree' and 'out' are the same place; leave 'tree' out to keep it inside 'out'.")
    if (cluster := choose_cluster(**job.cluster_options)) is not None:
        check_installed(cluster)
    points = Location.of(job.points)
    if not points.exists() and not points.fs.glob(points.path):
        raise InputError(f"points: {points} does not exist.")
    read_history(_history_location(job))
    inputs = [
        job.points,
        _tree_location(job),
        _history_location(job),
        *(job.labelling(name).path for name in job.labellings),
    ]
    check_stores([*(_scores_location(job, name) for name in job.labellings), *job.models], *inputs)
    for name in job.labellings:
        _check_clustering(job, name)
    labellings = Labellings(lambda: _read_labellings(job))
    lengths = {name.partition(".")[2]: len(labels.codes) for name, labels in labellings.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length:,} rows" for name, length in lengths.items())
        raise InputError(f"The labellings differ in length ({listed}); each needs one label per point.")
    return labellings


def _check_clustering(job: JobFile, name: str) -> None:
    labelling = job.labelling(name)
    try:
        if labelling.tune is not None:
            checked_request(labelling.tune.model_dump())
        elif labelling.predict is not None:
            if Location.of(labelling.predict) in [
                *map(Location.of, job.models),
                *(_scores_location(job, other) for other in job.labellings),
            ]:
                raise InputError("this job replaces the store that it predicts from; copy that elsewhere first.")
            read_model(Location.of(labelling.predict))
    except InputError as error:
        raise InputError(f"labellings.{name}: {error}") from error


def _read_labellings(job: JobFile) -> Iterator[tuple[str, Labels]]:
    files = file_options(job.options())
    for name in job.labellings:
        if not (labelling := job.labelling(name)).is_read:
            continue
        try:
            labels = read_labels(
                labelling.path, column=labelling.column, noise_label=labelling.noise_label, files=files
            )
        except InputError as error:
            raise InputError(f"labellings.{name}: {error}") from error
        yield f"labellings.{name}", labels


def _scores_location(job: JobFile, name: str) -> Location:
    return Location.of(job.out) / "scores" / f"{name}.zarr"


def _tree_location(job: JobFile) -> Location:
    return Location.of(job.tree or Location.of(job.out) / "tree.zarr")


def _history_location(job: JobFile) -> Location:
    return Location.of(job.history or Location.of(job.out) / "history.jsonl")


def _score_labellings(job: JobFile, labellings: Labellings) -> dict[str, dict[str, Any]]:
    summaries = {}
    with connect(**job.cluster_options) as client:
        # The points of a recurring job change; while they do not, the tree is reused.
        options = job.options(store=_tree_location(job), overwrite=True, client=client)
        tunes = any(labelling.tune is not None for labelling in job.labellings.values())
        # Before the tree, since points that the stored clustering cannot take should fail at once.
        predicted = {
            name: _predict(job, each.predict, options) for name, each in job.labellings.items() if each.predict
        }
        tree, read = (
            build(
                Input(
                    job.points, job.label_columns, labellings, held_per_row=tuning_bytes_per_row(1) if tunes else None
                ),
                options,
            ),
            iter(labellings),
        )
        for name, labelling in job.labellings.items():
            location, tuning = _scores_location(job, name), {}
            if labelling.tune is None:
                result = tree.score(next(read) if labelling.is_read else predicted.pop(name), out=location)
            else:
                shared = job.model_dump(include={"random_state", "block_size", "memory_limit"})
                result = tune(tree, out=location, **labelling.tune.model_dump(), **shared).result
                tuning = {"tuning": result.tuning}
            logger.info("%s scores %.6f", name, result.score)
            summaries[name] = result.summary | tuning
    return summaries


def _predict(job: JobFile, store: str, options: Options) -> Indices:
    model = read_model(Location.of(store))
    if model.space.columns:  # they are found by name
        options = with_defaults(options, columns=None, exclude_columns=None)
    return np.concatenate([part.labels for part in model.predict(job.points, True, options)])


def _judge(
    job: JobFile, name: str, summary: dict[str, Any], history: Sequence[Record], time: datetime
) -> dict[str, Any]:
    thresholds = job.labelling(name).thresholds
    baseline = find_baseline(history, thresholds, labelling=name, **_scale(job))
    if baseline is None and thresholds.changes:
        unchecked = ", ".join(thresholds.changes)
        logger.warning(
            "%s has no earlier run with these settings to compare with, so %s is not checked", name, unchecked
        )
    missed = missed_thresholds(_record(job, name, summary | {"passed": True}, time), thresholds, baseline)
    return {"baseline_score": None if baseline is None else baseline.score, "passed": not missed, "missed": missed}


def _scale(job: JobFile) -> dict[str, Any]:
    options: Mapping[str, Any] = job.options()
    return {name: options[name] for name in ("metric", "min_points", "standardize", "pca")}


def _record(job: JobFile, name: str, result: dict[str, Any], time: datetime) -> Record:
    measured = {key: result[key] for key in ("score", "passed", "method", "n_points", "n_clusters", "n_noise")}
    return Record(time=time, labelling=name, **_scale(job), **measured)
