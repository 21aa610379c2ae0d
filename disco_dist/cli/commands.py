"""The commands. Each declares its flags, calls the package, and prints the outcome."""

import json
import math
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import click

import disco_dist
from disco_dist.cli import flags as shared
from disco_dist.errors import InputError, ThresholdError
from disco_dist.execution import progress
from disco_dist.options import OPTIONS, Option, PredictOptions, with_defaults


def _print(outcome: str | Mapping[str, Any]) -> None:
    progress.end_bars()
    click.echo(outcome if isinstance(outcome, str) else json.dumps(outcome, allow_nan=False))


@click.command()
@click.argument("points")
@click.argument("labels", required=False)
@click.option("--out", metavar="STORE", help="Write the per-point results to this Zarr group.")
@shared.json_option
@click.option("--dry-run", is_flag=True, help="Print the plan and stop.")
@shared.label_options
@shared.tree_options()
@shared.cluster_options
def score(points: str, labels: str | None, out: str | None, as_json: bool, dry_run: bool, **flags: Any) -> None:
    """Score the clustering LABELS of POINTS."""
    from disco_dist import api
    from disco_dist.cli import summary
    from disco_dist.reading import Input, labelled_input

    label_column, noise_label = flags.pop("label_column"), flags.pop("noise_label")
    if dry_run:
        from disco_dist.deploy.cluster import expected_resources

        options, given = with_defaults(flags), Input(points)
        if labels is not None or label_column is not None:
            given, _ = labelled_input(points, labels, label_column, noise_label, options)
        where = {name: flags[name] for name in ("workers", "memory_limit", "scheduler", "cluster")}
        plan = api.plan_tree(given, options, expected_resources(**where))
        return _print(plan.describe() if as_json else summary.of_plan(plan))
    with shared.connected(flags) as connected:
        result = api.score(points, labels, label_column, noise_label, with_defaults(connected), out)
    _print(result.summary if as_json else str(result))


@click.command()
@click.option("--points", "count", type=click.IntRange(min=2_000), default=100_000, show_default=True)
@shared.cluster_options
def demo(count: int, **flags: Any) -> None:
    """Make two rings in noise, and score one right and three wrong clusterings of them."""
    import numpy as np

    from disco_dist.workloads import rings

    points, truth = rings(count)
    labellings = {
        "the two rings, and the rest as noise": truth,
        "the noise forced into the nearest ring": (np.hypot(*points.T) > 2).astype(int),
        "a slice of the rings called noise": np.where(points[:, 1] > 0.5, -1, truth),
        "left and right halves, as k-means cuts": (points[:, 0] > 0).astype(int),
    }
    with shared.connected(flags) as options, disco_dist.build_tree(points, block_size=count // 3, **options) as tree:
        scores = {name: tree.score(labels).score for name, labels in labellings.items()}
    lines = [f"  {value:+.3f}  {name}" for name, value in scores.items()]
    heading = f"DISCO of four clusterings of {count:,} points, from -1 to 1 ({tree.method}, {tree.n_blocks} blocks):"
    _print("\n".join([heading, *lines, f"DISCO prefers {max(scores, key=scores.__getitem__)}."]))


@click.command()
@click.argument("points")
@click.argument("labels", required=False)
@click.option("--sample", type=click.IntRange(min=1), metavar="N", help="Verify on N random rows.")
@shared.json_option
@shared.label_options
@shared.tree_options("method", "store", "overwrite")
@shared.cluster_options
def verify(points: str, labels: str | None, as_json: bool, **flags: Any) -> None:
    """Score by both methods, and measure the approximate one's error. Exits 3 past the tolerance."""
    from disco_dist import verification

    with shared.connected(flags) as options:
        found = verification.verify(points, labels, **options)
    error, tolerance = found["mean_error"], flags["tolerance"]
    lines = [
        f"Exact        {found['score']:.6f} in {found['exact_seconds']:.1f} s",
        f"Approximate  {found['approximate_score']:.6f} in {found['approximate_seconds']:.1f} s",
        f"Error        {error:.2g} in the mean (tolerance {tolerance:g})",
        f"Per point    {found['p99_error']:.2g} at the 99th percentile, {found['max_error']:.2g} at most",
    ]
    if found["subset"]:
        lines.append(f"This is a subset of {found['n_points']:,} rows. A subset's score is not the data set's score.")
    _print(found | {"tolerance": tolerance} if as_json else "\n".join(lines))
    if error > tolerance:
        raise ThresholdError(f"the error of the mean, {error:.2g}, is past the tolerance of {tolerance:g}.")


@click.command()
@click.argument("points")
@click.argument("labels", nargs=-1)
@click.option(
    "--indices",
    metavar="A,B",
    default="disco",
    show_default=True,
    help="Any of disco, silhouette, calinski_harabasz, dunn, davies_bouldin and dbcv.",
)
@click.option("--truth", metavar="FILE", help="The true labels, which add the adjusted Rand index.")
@click.option("--truth-column", metavar="NAME", help="The column with the true labels, in --truth or else in POINTS.")
@click.option(
    "--allow-quadratic",
    is_flag=True,
    help="Measure all pairs even past 50,000 clustered points: needed for Dunn, and makes Silhouette exact.",
)
@click.option("--sample-size", default=5_000, show_default=True, help="The points for an estimate of Silhouette.")
@shared.json_option
@click.option(
    "--label-column",
    metavar="NAME",
    multiple=True,
    help="A column to compare, in LABELS or else in POINTS; repeat it for more.  [default: all in LABELS]",
)
@shared.noise_option
@shared.tree_options()
@shared.cluster_options
def compare(
    points: str, labels: tuple[str, ...], indices: str, label_column: tuple[str, ...], as_json: bool, **flags: Any
) -> None:
    """Rank several clusterings of POINTS on one tree. Each file of LABELS holds one, or one per column."""
    from disco_dist.cli import summary
    from disco_dist.report.text import records

    if not labels and not label_column:
        raise click.UsageError("name the files of LABELS, or columns of POINTS with --label-column.")
    wanted = [index.strip().replace("-", "_") for index in indices.lower().split(",")]
    with shared.connected(flags) as options:
        frame = disco_dist.compare(points, labels or None, wanted, label_column=label_column or None, **options)
    document: dict[Any, Any] = frame.attrs | {"labellings": records(frame.reset_index(names="name"))}
    _print(document if as_json else summary.of_comparison(document))


class _TuneCommand(click.Command):
    """A command that takes the clusterers' flags on first use, so that `disco-dist --help` loads no numeric library."""

    def get_params(self, context: click.Context) -> list[click.Parameter]:
        from disco_dist.tuning.request import TUNE_OPTIONS

        if not any(parameter.name in TUNE_OPTIONS for parameter in self.params):
            for name, option in reversed(TUNE_OPTIONS.items()):
                self.params.insert(1, shared.flag(name, option)(self).params.pop())
        return super().get_params(context)


@click.command(cls=_TuneCommand)
@click.argument("points")
@click.option("--out", metavar="STORE", help="Write the winner's labels and scores, and all candidates, to this group.")
@shared.json_option
@click.option("--top", type=click.IntRange(min=1), default=5, show_default=True, help="How many clusterings to list.")
@shared.flag("min_points", Option(None, "Sizes of a core neighbourhood, by default 5", int, grid="5,15,50"))
@click.option("--label-column", metavar="NAME", help="A column of POINTS to leave out. Its labels are never read.")
@click.option("--smooth/--no-smooth", default=None, help="Smooth the points.  [default: if only that shows structure]")
@shared.tree_options("min_points", "smooth")
@shared.cluster_options
def tune(points: str, as_json: bool, top: int, **flags: Any) -> None:
    """Find the best clustering of POINTS among DBSCAN, HDBSCAN, MDCUT, k-means and density peaks.

    No option is needed: a grid that you do not give follows from the data.
    """
    from disco_dist.report.text import records

    with shared.connected(flags) as options:
        tuning = disco_dist.tune(points, **options)
    candidates = tuning.candidates.replace(math.inf, math.nan)  # an SSE may overflow
    rows = [row | {"parameters": json.loads(row["parameters"])} for row in records(candidates)]
    document = tuning.result.summary | tuning.summary | {"candidates": rows}
    _print(document if as_json else tuning.describe(top))


@click.command()
@click.argument("store")
@click.argument("points")
@click.option("--out", metavar="FILE", required=True, help="A .parquet or .csv for each row's label and strength.")
@click.option("--no-noise", is_flag=True, help="Give every point to the cluster of its nearest clustered point.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@shared.tree_options(*OPTIONS.keys() - PredictOptions.__annotations__.keys())
@shared.cluster_options
def predict(store: str, points: str, out: str, no_noise: bool, overwrite: bool, **flags: Any) -> None:
    """Label new POINTS by the clustering that 'tune --model' wrote to STORE."""
    from disco_dist.inputs.messages import counted
    from disco_dist.report import exports
    from disco_dist.storage.location import Location
    from disco_dist.tuning.predicting import read_model

    model = read_model(location := Location.of(store))
    target = exports.checked_table(out, location, overwrite)
    with (
        shared.connected(flags) as options,
        closing(model.predict(points, not no_noise, with_defaults(options))) as parts,
    ):
        n_rows, n_noise = exports.write_predictions(parts, target)
    _print(f"Labelled {counted(n_rows, 'row')}, {n_noise:,} of them as noise.")


@click.command()
@click.argument("store")
@click.option("--html", metavar="FILE", help="Write the report here: one page that needs no network.")
@click.option("--title", help="The page's heading.  [default: the store's name]")
@click.option("--overwrite", is_flag=True, help="Replace a FILE that is not an earlier report.")
@click.option("--points", metavar="FILE", help="The rows that were scored, for each cluster's medians and ranges.")
@click.option("--coordinates", metavar="FILE", help="Two columns to draw the maps on, such as a UMAP's.")
@click.option("--earlier", metavar="STORE", help="An earlier result, to show how each cluster has changed since.")
@shared.table_options(
    "The columns of --points to describe, or to quote if they hold text.  [default: those that were scored]"
)
def report(store: str, html: str | None, **options: Any) -> None:
    """Explain the result that --out wrote to STORE. Without --html, print its summary."""
    result = disco_dist.open_result(store)
    if html is not None:
        return disco_dist.write_report(result, html, **options)
    if options["points"] or options["coordinates"] or options["earlier"]:
        raise click.UsageError("--points, --coordinates and --earlier are for the page; add --html FILE.")
    _print(str(result))


@click.command()
@click.argument("store")
@click.argument("file")
@click.option("--clusters", is_flag=True, help="Write the table of clusters instead.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@click.option("--points", metavar="FILE", help="A table with the same rows, whose --columns are written too.")
@shared.table_options("Columns of --points, such as ids or texts.")
def export(store: str, file: str, clusters: bool, overwrite: bool, **carried: Any) -> None:
    """Write each point's score and its parts from STORE to FILE, a .parquet or .csv, in input order."""
    if not clusters:
        return disco_dist.export_points(disco_dist.open_result(store), file, overwrite=overwrite, **carried)
    if carried["points"] or carried["columns"]:
        raise click.UsageError("--points and --columns add to the table of points, and not to that of --clusters.")
    disco_dist.export_clusters(disco_dist.open_result(store), file, overwrite=overwrite)


@click.command()
@click.argument("job_file", metavar="JOB.yaml", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--check", is_flag=True, help="Check the job file and the files that it names; run nothing.")
@shared.json_option
def run(job_file: Path, check: bool, as_json: bool) -> None:
    """Run a job file: score its labellings and check its thresholds.

    Exits with status 3 if a threshold is missed. After any failure, the same command continues the run.
    """
    from disco_dist.deploy.job_file import JobFile
    from disco_dist.deploy.job_run import check_job, run_job
    from disco_dist.deploy.yaml_settings import read_settings
    from disco_dist.report import text

    job = read_settings(job_file, JobFile)
    if check:
        check_job(job)
        return click.echo(f"{job_file} is valid.", err=True)
    outcome = run_job(job)
    results = outcome["labellings"]
    width = max(map(len, results))
    lines = []
    for name, result in results.items():
        lines.append(f"{name:<{width}}  {result['score']:9.6f}  {'passed' if result['passed'] else 'MISSED'}")
        lines += [f"  {sentence}" for sentence in text.changes(result)]
    _print(outcome if as_json else "\n".join(lines))
    if not outcome["passed"]:
        raise ThresholdError("; ".join(f"{name}: {miss}" for name in results for miss in results[name]["missed"]))


@click.command()
def warmup() -> None:
    """Compile every kernel now, for an image or a node, so that no later command has to."""
    from disco_dist.kernels.jit import can_cache
    from disco_dist.warming import warm_up

    if not can_cache():
        raise InputError("there is nowhere to keep compiled kernels; set NUMBA_CACHE_DIR to a folder of your own.")
    click.echo("Compiling every kernel. This takes a few minutes the first time.", err=True)
    warm_up()
