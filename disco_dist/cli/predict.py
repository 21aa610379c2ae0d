from typing import Any

import click

from disco_dist.cli import flags as shared
from disco_dist.options import OPTIONS

READING = {"columns", "exclude_columns", "encoding", "file_order", "allow_missing_chunks", "block_size", "scratch"}


@click.command()
@click.argument("store")
@click.argument("points")
@click.option(
    "--out", metavar="FILE", required=True, help="Write the row, label and strength to this .parquet or .csv."
)
@click.option("--no-noise", is_flag=True, help="Give every point to the cluster of its nearest clustered point.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@shared.tree_options(*OPTIONS.keys() - READING)
@shared.cluster_options
def predict(store: str, points: str, out: str, no_noise: bool, overwrite: bool, **flags: Any) -> None:
    """Label new POINTS by the clustering that 'tune --model' wrote to STORE."""
    from contextlib import closing

    from disco_dist.inputs.messages import counted
    from disco_dist.report import exports
    from disco_dist.storage.location import Location
    from disco_dist.tuning.predicting import predict_in_parts
    from disco_dist.tuning.stored_model import read_model

    model = read_model(location := Location.of(store))
    target = exports.checked_table(out, location, overwrite)
    with shared.connected(flags) as options, closing(predict_in_parts(model, points, not no_noise, options)) as parts:  # type: ignore[arg-type]
        n_rows, n_noise = exports.write_predictions(parts, target)
    shared.print_text(f"Labelled {counted(n_rows, 'row')}, {n_noise:,} of them as noise.")
