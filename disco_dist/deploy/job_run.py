"""Running a job: one tree, a score for each labelling, then the verdict."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

import numpy as np

from disco_dist.api import build
from disco_dist.arrays import Indices
from disco_dist.deploy.cluster import connect
from disco_dist.deploy.history import SAME_SETTINGS, Record, append_history, judge, read_history
from disco_dist.deploy.job_file import JobFile
from disco_dist.errors import InputError
from disco_dist.execution.budget import tuning_bytes_per_row
from disco_dist.execution.runner import remote_session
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
    labellings = check_job(job)
    # Taken before the cluster starts, so that a run that overlaps last night's queues no workers.
    with exclusive(out := Location.of(job.out)):
        results = _score_labellings(job, labellings)
        now, history, records = datetime.now(UTC).replace(microsecond=0), read_history(job.history_file), []
        settings: dict[str, Any] = {name: value for name, value in job.options().items() if name in SAME_SETTINGS}
        for name, result in results.items():
            measured = {key: result[key] for key in ("score", "method", "n_points", "n_clusters", "n_noise")}
            record = Record(time=now, labelling=name, passed=True, **settings, **measured)
            result |= judge(record, job.labelling(name).thresholds, history)
            records.append(record.model_copy(update={"passed": result["passed"]}))
        passed = all(record.passed for record in records)
        report = {"format_version": SUMMARY_FORMAT, "time": now.isoformat(), "passed": passed, "labellings": results}
        replace_bytes(out / "summary.json", json.dumps(report, indent=2).encode(), b"\n")
        # Last, so that a run that failed never becomes the baseline of its own rerun.
        append_history(job.history_file, records)
    return report


def check_job(job: JobFile) -> Labellings:
    """Find what would otherwise fail only after the wait in the queue. Returns the labels that are read from files."""
    if job.tree_store == Location.of(job.out):
        raise InputError("'tree' and 'out' are the same place; leave 'tree' out to keep it inside 'out'.")
    points = Location.of(job.points)
    if not points.exists() and not points.fs.glob(points.path):
        raise InputError(f"points: {points} does not exist.")
    read_history(job.history_file)
    models = [Location.of(each.tune.model) for each in job.labellings.values() if each.tune and each.tune.model]
    written = [*map(job.result_store, job.labellings), *models]
    check_stores(written, points, job.tree_store, job.history_file, *(each.path for each in job.labellings.values()))
    for name, labelling in job.labellings.items():
        with _naming(name):
            if labelling.tune is not None:
                checked_request(labelling.tune.model_dump())
            elif labelling.predict is not None:
                if (model := Location.of(labelling.predict)) in written:
                    raise InputError("this job replaces the store that it predicts from; copy that elsewhere first.")
                read_model(model)
    labellings = Labellings(lambda: _read_labellings(job))
    lengths = {name.partition(".")[2]: len(labels.codes) for name, labels in labellings.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length:,} rows" for name, length in lengths.items())
        raise InputError(f"The labellings differ in length ({listed}); each needs one label per point.")
    return labellings


@contextmanager
def _naming(labelling: str) -> Iterator[None]:
    """Put a labelling's key in front of an error's message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"labellings.{labelling}: {error}") from error


def _read_labellings(job: JobFile) -> Iterator[tuple[str, Labels]]:
    files = file_options(job.options())
    for name in job.labellings:
        if (each := job.labelling(name)).tune is None and each.predict is None:
            with _naming(name):
                labels = read_labels(each.path, column=each.column, noise_label=each.noise_label, files=files)
            yield f"labellings.{name}", labels


def _score_labellings(job: JobFile, labellings: Labellings) -> dict[str, dict[str, Any]]:
    summaries = {}
    with connect(**job.cluster_options) as client, remote_session(not job.tree_store.is_local):
        # The points of a recurring job change; while they do not, the tree is reused.
        options = job.options(store=job.tree_store, overwrite=True, client=client)
        # Before the tree, since points that the stored clustering cannot take should fail at once.
        predicted = {
            name: _predict(job, each.predict, options) for name, each in job.labellings.items() if each.predict
        }
        held = tuning_bytes_per_row(1) if any(each.tune for each in job.labellings.values()) else None
        tree = build(Input(job.points, job.label_columns, labellings, held_per_row=held), options)
        read = iter(labellings)
        for name, labelling in job.labellings.items():
            out = job.result_store(name)
            if labelling.tune is None:
                result = tree.score(predicted.pop(name) if labelling.predict else next(read), out=out)
            else:
                shared = job.model_dump(include={"random_state", "block_size", "memory_limit"})
                result = tune(tree, out=out, **labelling.tune.model_dump(), **shared).result
            logger.info("%s scores %.6f", name, result.score)
            summaries[name] = result.summary | ({"tuning": result.tuning} if labelling.tune else {})
    return summaries


def _predict(job: JobFile, store: str, options: Options) -> Indices:
    model = read_model(Location.of(store))
    if model.space.columns:  # they are found by name
        options = with_defaults(options, columns=None, exclude_columns=None)
    return np.concatenate([part.labels for part in model.predict(job.points, True, options)])
