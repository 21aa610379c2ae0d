"""The commands that score: `score`, `demo`, `verify` and `compare`."""

from typing import Any

import click

from disco_dist.cli import flags as shared
from disco_dist.errors import ThresholdError
from disco_dist.options import with_defaults


@click.command()
@click.argument("points")
@click.argument("labels", required=False)
@click.option("--out", metavar="STORE", help="Write the per-point results to this Zarr group.")
@shared.json_option
@click.option("--dry-run", is_flag=True, help="Print the plan and stop.")
@shared.label_options
@shared.tree_options()
@shared.cluster_options
def score(
    points: str,
    labels: str | None,
    out: str | None,
    as_json: bool,
    dry_run: bool,
    label_column: str | None,
    noise_label: str,
    **flags: Any,
) -> None:
    """Score the clustering LABELS of POINTS."""
    from disco_dist import api
    from disco_dist.cli import summary
    from disco_dist.reading import Input, labelled_input

    if dry_run:
        from disco_dist.deploy.dry_run import expected_resources

        options, given = with_defaults(flags), Input(points)
        if labels is not None or label_column is not None:
            given, _ = labelled_input(points, labels, label_column, noise_label, options)
        where = {name: flags[name] for name in ("workers", "memory_limit", "scheduler", "cluster")}
        plan = api.plan_tree(given, options, expected_resources(**where))
        shared.print_json(plan.describe()) if as_json else shared.print_text(summary.of_plan(plan))
        return
    with shared.connected(flags) as connected:
        result = api.score(points, labels, label_column, noise_label, with_defaults(connected), out)
    shared.print_json(result.summary) if as_json else shared.print_text(summary.of_result(result))


@click.command()
@click.option("--points", "count", type=click.IntRange(min=2_000), default=100_000, show_default=True)
@shared.cluster_options
def demo(count: int, **flags: Any) -> None:
    """Make two rings in noise, and score one right and three wrong clusterings of them."""
    import numpy as np
    import zarr

    from disco_dist.api import build_tree
    from disco_dist.storage.scratch import Scratch
    from disco_dist.workloads import rings

    points, truth = rings(count)
    nearest_ring = (np.hypot(*points.T) > 2).astype(int)
    labellings = {
        "the two rings, and the rest as noise": truth,
        "the noise forced into the nearest ring": nearest_ring,
        "a slice of the rings called noise": np.where(points[:, 1] > 0.5, -1, truth),
        "left and right halves, as k-means cuts": (points[:, 0] > 0).astype(int),
    }
    with Scratch.inside(None) as scratch:
        stored = scratch.fresh()
        zarr.create_array(stored.zarr_store(), data=points, chunks=(count // 4, 2))
        with shared.connected(flags) as options, build_tree(stored.path, block_size=count // 3, **options) as tree:
            scores = {name: tree.score(labels).score for name, labels in labellings.items()}
    lines = [f"  {value:+.3f}  {name}" for name, value in scores.items()]
    best = max(scores, key=scores.__getitem__)
    heading = f"DISCO of four clusterings of {count:,} points, from -1 to 1 ({tree.method}, {tree.n_blocks} blocks):"
    shared.print_text("\n".join([heading, *lines, f"DISCO prefers {best}."]))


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

    tolerance = flags["tolerance"]
    with shared.connected(flags) as options:
        found = verification.verify(points, labels, **options)
    lines = [
        f"Exact        {found['score']:.6f} in {found['exact_seconds']:.1f} s",
        f"Approximate  {found['approximate_score']:.6f} in {found['approximate_seconds']:.1f} s",
        f"Error        {found['mean_error']:.2g} in the mean (tolerance {tolerance:g})",
        f"Per point    {found['p99_error']:.2g} at the 99th percentile, {found['max_error']:.2g} at most",
    ]
    if found["subset"]:
        lines.append(f"This is a subset of {found['n_points']:,} rows. A subset's score is not the data set's score.")
    shared.print_json(found | {"tolerance": tolerance}) if as_json else shared.print_text("\n".join(lines))
    if found["mean_error"] > tolerance:
        raise ThresholdError(
            f"the error of the mean, {found['mean_error']:.2g}, is past the tolerance of {tolerance:g}."
        )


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
@click.option("--noise-label", default="-1", show_default=True, help="The label that means noise.")
@shared.tree_options()
@shared.cluster_options
def compare(
    points: str, labels: tuple[str, ...], indices: str, label_column: tuple[str, ...], as_json: bool, **flags: Any
) -> None:
    """Rank several clusterings of POINTS on one tree. Each file of LABELS holds one, or one per column."""
    if not labels and not label_column:
        raise click.UsageError("name the files of LABELS, or columns of POINTS with --label-column.")

    from disco_dist.cli import summary
    from disco_dist.comparison import comparing

    wanted = [index.strip().replace("-", "_") for index in indices.lower().split(",")]
    with shared.connected(flags) as options:
        frame = comparing.compare(points, labels or None, wanted, label_column=label_column or None, **options)
    if not as_json:
        shared.print_text(summary.of_comparison(frame))
        return
    rows = frame.reset_index(names="name").astype(object)
    facts = {str(name): value for name, value in frame.attrs.items()}
    shared.print_json(facts | {"labellings": rows.where(rows.notna(), None).to_dict("records")})
