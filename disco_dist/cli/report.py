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
