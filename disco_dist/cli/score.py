from typing import Any

import click

from disco_dist.cli import options as shared


@click.command()
@click.argument("points")
@click.argument("labels", required=False)
@click.option("--out", metavar="STORE", help="Write the per-point results to this Zarr group.")
@shared.json_option
@click.option("--dry-run", is_flag=True, help="Print the plan and stop.")
@shared.label_options
@shared.tree_options
@shared.point_options
@shared.cluster_options
def score(
    points: str, labels: str | None, out: str | None, as_json: bool, dry_run: bool, noise_label: str, **flags: Any
) -> None:
    """Score the clustering LABELS of POINTS."""
    from disco_dist import api
    from disco_dist.cli import summary

    with shared.connected(flags) as options:
        if dry_run:
            if not api.holds_labels(points, labels):
                options["label_column"] = None  # it names a column of LABELS
            plan = api.plan_tree(points, **options)
            shared.print_json(plan.describe()) if as_json else shared.print_text(summary.of_plan(plan))
            return
        result = api.score(points, labels, out=out, noise_label=noise_label, **options)
    shared.print_json(result.summary) if as_json else shared.print_text(summary.of_result(result))
