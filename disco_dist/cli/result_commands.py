"""The commands that read a stored result: `report` and `export`."""

from typing import Any

import click

from disco_dist.cli import flags as shared


@click.command()
@click.argument("store")
@click.option("--html", metavar="FILE", help="Write the report here: one page that needs no network.")
@click.option("--title", help="The page's heading.  [default: the store's name]")
@click.option("--overwrite", is_flag=True, help="Replace a FILE that is not an earlier report.")
@click.option("--points", metavar="FILE", help="The rows that were scored, for each cluster's medians and ranges.")
@click.option("--coordinates", metavar="FILE", help="Two columns to draw the maps on, such as a UMAP's.")
@shared.table_options("The columns of --points to describe.  [default: those that were scored]")
def report(store: str, html: str | None, **options: Any) -> None:
    """Explain the result that --out wrote to STORE. Without --html, print its summary."""
    from disco_dist.cli import summary
    from disco_dist.result import open_result

    result = open_result(store)
    if html is None:
        if options["points"] or options["coordinates"]:
            raise click.UsageError("--points and --coordinates are for the page; add --html FILE.")
        shared.print_text(summary.of_result(result))
        return

    from disco_dist.report.page import write_report

    write_report(result, html, **options)


@click.command()
@click.argument("store")
@click.argument("file")
@click.option("--clusters", is_flag=True, help="Write the table of clusters instead.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@click.option("--points", metavar="FILE", help="A table with the same rows, whose --columns are written too.")
@shared.table_options("Columns of --points, such as ids or texts.")
def export(store: str, file: str, clusters: bool, overwrite: bool, **carried: Any) -> None:
    """Write each point's score and its parts from STORE to FILE, a .parquet or .csv, in input order."""
    from disco_dist.report.exports import export_clusters, export_points
    from disco_dist.result import open_result

    if not clusters:
        return export_points(open_result(store), file, overwrite=overwrite, **carried)
    if carried["points"] or carried["columns"]:
        raise click.UsageError("--points and --columns add to the table of points, and not to that of --clusters.")
    export_clusters(open_result(store), file, overwrite=overwrite)
