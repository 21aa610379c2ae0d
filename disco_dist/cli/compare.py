from typing import Any

import click

from disco_dist.cli import flags as shared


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
