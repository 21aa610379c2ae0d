from typing import Any

import click

from disco_dist.cli import flags as shared
from disco_dist.errors import ThresholdError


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
