"""Running a job: one tree, a score for each labelling, then the verdict."""

import json
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from typing import Any

from disco_dist.api import build
from disco_dist.deploy.cluster import connect
from disco_dist.deploy.history import SAME_SETTINGS, Record, append_history, judge, read_history
from disco_dist.deploy.job_file import JobFile, Labelling
from disco_dist.errors import InputError, logger, naming
from disco_dist.execution.budget import tuning_bytes_per_row
from disco_dist.execution.runner import remote_session
from disco_dist.inputs import Labellings, Labels, read_labels
from disco_dist.reading import Input, file_options, open_new_points
from disco_dist.result import Result, census
from disco_dist.storage.atomic import replace_bytes
from disco_dist.storage.groups import METADATA
from disco_dist.storage.location import Location
from disco_dist.storage.lock import exclusive
from disco_dist.storage.result_store import amend_summary, check_stores
from disco_dist.storage.scratch import Scratch
from disco_dist.tuning.lineage import read_predecessors
from disco_dist.tuning.outcome import store_model
from disco_dist.tuning.predicting import by_name, read_model
from disco_dist.tuning.request import checked_request
from disco_dist.tuning.tuner import tune

SUMMARY_FORMAT = 1
MEASURED = "score", "method", "n_points", "n_clusters", "n_noise"
SHARED_WITH_TUNE = {"random_state", "block_size", "memory_limit"}

IfPassed = Callable[[], None] | None


def run_job(job: JobFile) -> dict[str, Any]:
    """Score every labelling, and return what is written to summary.json. A missed threshold is no error here."""
    labellings = check_job(job)
    # Taken before the cluster starts, so that a run that overlaps last night's queues no workers.
    with exclusive(out := Location.of(job.out)):
        now, results, records = datetime.now(UTC).replace(microsecond=0), {}, []
        settings: dict[str, Any] = {name: value for name, value in job.options().items() if name in SAME_SETTINGS}
        with closing(_score_labellings(job, labellings)) as scored:
            for name, result, if_passed in scored:
                labelling = job.labelling(name)
                measured = {key: result.summary[key] for key in MEASURED}
                clusters = census(result) if labelling.keeps_labels else None
                record = Record(time=now, labelling=name, passed=True, clusters=clusters, **settings, **measured)
                verdict = judge(record, labelling.thresholds, read_history(job.history_file))
                amend_summary(job.result_store(name), changes=verdict["changes"])
                results[name] = result.summary | ({"tuning": result.tuning} if labelling.tune else {}) | verdict
                records.append(record.model_copy(update={"passed": verdict["passed"]}))
                if verdict["passed"] and if_passed:
                    if_passed()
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
        with naming(f"labellings.{name}"):
            if labelling.tune is not None:
                checked_request(labelling.tune.model_dump())
            if not labelling.keeps_labels and job.labelling(name).thresholds.max_share_change is not None:
                raise InputError(
                    "max_share_change needs clusters that keep their numbers; give tune one store as both "
                    "'model' and 'previous', or set the threshold to null here."
                )
            if (store := _model_read_by(labelling)) is not None:
                if store in written and not labelling.follows_itself:
                    raise InputError("this job replaces the store that it predicts from; copy that elsewhere first.")
                with Scratch.inside(None) as staging:
                    options = by_name(model := read_model(store), job.options(client=False))
                    open_new_points(job.points, model.space, options, staging, for_workers=False)
    labellings = Labellings(lambda: _read_labellings(job))
    lengths = {name.partition(".")[2]: len(labels.codes) for name, labels in labellings.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{name} has {length:,} rows" for name, length in lengths.items())
        raise InputError(f"The labellings differ in length ({listed}); each needs one label per point.")
    return labellings


def _read_labellings(job: JobFile) -> Iterator[tuple[str, Labels]]:
    files = file_options(job.options())
    for name in job.labellings:
        if (each := job.labelling(name)).tune is None and each.predict is None:
            with naming(f"labellings.{name}"):
                labels = read_labels(each.path, column=each.column, noise_label=each.noise_label, files=files)
            yield f"labellings.{name}", labels


def _model_read_by(labelling: Labelling) -> Location | None:
    place = labelling.tune.previous if labelling.tune else labelling.predict
    if place is None or (labelling.follows_itself and not (Location.of(place) / METADATA).exists()):  # the first run
        return None
    return Location.of(place)


def _score_labellings(job: JobFile, labellings: Labellings) -> Generator[tuple[str, Result, IfPassed]]:
    """Yield each labelling's name and result, and what is left to do if it passes."""
    with connect(**job.cluster_options) as client, remote_session(not job.tree_store.is_local):
        # The points of a recurring job change; while they do not, the tree is reused.
        options = job.options(store=job.tree_store, overwrite=True, client=client)
        # Before the tree, since points that a stored clustering cannot take should fail at once.
        stores = {name: store for name, each in job.labellings.items() if (store := _model_read_by(each))}
        predicted = {name: read_predecessors(store, job.points, options) for name, store in stores.items()}
        held = tuning_bytes_per_row(1) if any(each.tune for each in job.labellings.values()) else None
        tree = build(Input(job.points, job.label_columns, labellings, held_per_row=held), options)
        read = iter(labellings)
        for name, labelling in job.labellings.items():
            out, if_passed = job.result_store(name), None
            if labelling.tune is None:
                result = tree.score(predicted.pop(name).labels if labelling.predict else next(read), out=out)
            else:
                request = labelling.tune.model_dump() | job.model_dump(include=SHARED_WITH_TUNE)
                # The model goes with the baseline, or a cluster that a broken run has lost would come back as new.
                model = request.pop("model") if labelling.follows_itself else None
                tuning = tune(tree, out=out, **request | {"previous": predicted.pop(name, None)})
                result, if_passed = tuning.result, model and partial(store_model, tuning, tree, model)
            logger.info("%s scores %.6f", name, result.score)
            yield name, result, if_passed
