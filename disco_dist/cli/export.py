import click


@click.command()
@click.argument("store")
@click.argument("file")
@click.option("--clusters", is_flag=True, help="Write the table of clusters instead.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def export(store: str, file: str, clusters: bool, overwrite: bool) -> None:
    """Write each point's score and its parts from STORE to FILE, a .parquet or .csv, in input order."""
    from disco_dist.report.exports import export_clusters, export_points
    from disco_dist.result import open_result

    (export_clusters if clusters else export_points)(open_result(store), file, overwrite=overwrite)
