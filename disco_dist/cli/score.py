from typing import Any

import click

from disco_dist.cli import flags as shared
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
    from disco_dist.building.prepare import Input
    from disco_dist.cli import summary

    if dry_run:
        from disco_dist.deploy.dry_run import expected_resources

        options, given = with_defaults(flags), Input(points)
        if labels is not None or label_column is not None:
            given, _ = api.labelled_input(points, labels, label_column, noise_label, options)
        where = {name: flags[name] for name in ("workers", "memory_limit", "scheduler", "cluster")}
        plan = api.plan_tree(given, options, expected_resources(**where))
        shared.print_json(plan.describe()) if as_json else shared.print_text(summary.of_plan(plan))
        return
    with shared.connected(flags) as connected:
        result = api.score(points, labels, label_column, noise_label, with_defaults(connected), out)
    shared.print_json(result.summary) if as_json else shared.print_text(summary.of_result(result))
