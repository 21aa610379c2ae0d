from typing import Any

import click

from disco_dist.cli import flags as shared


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
