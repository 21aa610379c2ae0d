"""The commands that cluster: `tune` and `predict`."""

import json
import math
from typing import TYPE_CHECKING, Any

import click

from disco_dist.cli import flags as shared
from disco_dist.options import OPTIONS, Option, PredictOptions, with_defaults

if TYPE_CHECKING:
    from disco_dist.tuning.tuner import Tuning


class _TuneCommand(click.Command):
    """It takes the clusterers' flags on first use, so that `disco-dist --help` loads no numeric library."""

    def get_params(self, context: click.Context) -> list[click.Parameter]:
        from disco_dist.tuning.request import TUNE_OPTIONS

        if not any(parameter.name in TUNE_OPTIONS for parameter in self.params):
            for name, option in reversed(TUNE_OPTIONS.items()):
                self.params.insert(1, shared.flag(name, option)(self).params.pop())
        return super().get_params(context)


@click.command(cls=_TuneCommand)
@click.argument("points")
@click.option("--out", metavar="STORE", help="Write the winner's labels and scores, and all candidates, to this group.")
@shared.json_option
@click.option("--top", type=click.IntRange(min=1), default=5, show_default=True, help="How many clusterings to list.")
@shared.flag("min_points", Option(None, "Sizes of a core neighbourhood, by default 5", int, grid="5,15,50"))
@click.option("--label-column", metavar="NAME", help="A column of POINTS to leave out. Its labels are never read.")
@shared.tree_options("min_points")
@shared.cluster_options
def tune(points: str, as_json: bool, top: int, **flags: Any) -> None:
    """Find the best clustering of POINTS among DBSCAN, HDBSCAN, MDCUT, k-means and density peaks.

    No option is needed: a grid that you do not give follows from the data.
    """
    from disco_dist.tuning import tuner

    with shared.connected(flags) as options:
        tuning = tuner.tune(points, **options)
    shared.print_json(_as_document(tuning)) if as_json else shared.print_text(_as_text(tuning, top))


def _as_document(tuning: "Tuning") -> dict[str, Any]:
    rows = [
        row | {"sse": row["sse"] if math.isfinite(row["sse"]) else None, "parameters": json.loads(row["parameters"])}
        for row in tuning.candidates.to_dict("records")
    ]
    return tuning.result.summary | tuning.summary | {"candidates": rows}


def _as_text(tuning: "Tuning", top: int) -> str:
    from disco_dist.cli.summary import of_result
    from disco_dist.tuning.tuner import as_call, no_structure

    table = tuning.candidates
    distinct = table[table["eligible"] & (table["similar_to"] == table["rank"])]
    rows = [
        f"{row['rank']:>4} {row['support']:>7.3f} {row['disco']:>7.3f} {row['n_clusters']:>9,} "
        f"{row['noise_share']:>6.1%}  {as_call(row['algorithm'], json.loads(row['parameters']))}"
        + f", min_points={row['min_points']}"
        * (table["min_points"].nunique() > 1)
        for row in distinct.head(top).to_dict("records")
    ]
    return "\n".join(
        [
            *([] if tuning.has_structure else [no_structure(tuning.result)]),
            f"Best of {len(table)} candidates: {as_call(tuning.algorithm, tuning.parameters)}",
            of_result(tuning.result),
            "",
            "Rank Support   DISCO  Clusters  Noise  Candidate",
            *rows,
            "",
            f"Nearest in scikit-learn: {tuning.sklearn_call}",
        ]
    )


@click.command()
@click.argument("store")
@click.argument("points")
@click.option(
    "--out", metavar="FILE", required=True, help="Write the row, label and strength to this .parquet or .csv."
)
@click.option("--no-noise", is_flag=True, help="Give every point to the cluster of its nearest clustered point.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
@shared.tree_options(*OPTIONS.keys() - PredictOptions.__annotations__.keys())
@shared.cluster_options
def predict(store: str, points: str, out: str, no_noise: bool, overwrite: bool, **flags: Any) -> None:
    """Label new POINTS by the clustering that 'tune --model' wrote to STORE."""
    from contextlib import closing

    from disco_dist.inputs.messages import counted
    from disco_dist.report import exports
    from disco_dist.storage.location import Location
    from disco_dist.tuning.predicting import read_model

    model = read_model(location := Location.of(store))
    target = exports.checked_table(out, location, overwrite)
    with (
        shared.connected(flags) as options,
        closing(model.predict(points, not no_noise, with_defaults(options))) as parts,
    ):
        n_rows, n_noise = exports.write_predictions(parts, target)
    shared.print_text(f"Labelled {counted(n_rows, 'row')}, {n_noise:,} of them as noise.")
