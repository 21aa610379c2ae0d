"""The `tune` command."""

import json
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from disco_dist.cli import flags as shared

if TYPE_CHECKING:
    from disco_dist.tuning.tuner import Tuning


def _grid(flag: str, convert: Callable[[str], Any], example: str, text: str) -> Callable[[Any], Any]:
    def split(_context: click.Context, _option: click.Parameter, given: str | None) -> list[Any] | None:
        try:
            return None if given is None else [convert(part.strip()) for part in given.split(",")]
        except ValueError:
            raise click.BadParameter(f"{given!r} is not a list such as {example}.") from None

    return click.option(flag, metavar="LIST", callback=split, help=f"{text}, such as {example}.")


def _k_range(text: str) -> tuple[int, int]:
    first, last = text.split("-")
    return int(first), int(last)


@click.command()
@click.argument("points")
@click.option("--out", metavar="STORE", help="Write the winner's labels and scores, and all candidates, to this group.")
@click.option("--model", metavar="STORE", help="Write what 'predict' needs, the points included, to this group.")
@shared.json_option
@click.option("--top", type=click.IntRange(min=1), default=5, show_default=True, help="How many clusterings to list.")
@_grid("--algorithms", str, "dbscan,hdbscan,mdcut,kmeans,density_peaks", "The algorithms to try")
@_grid("--min-points", int, "5,15,50", "Sizes of a core neighbourhood, by default 5")
@_grid("--eps", float, "0.1,0.2", "DBSCAN's radii")
@_grid("--min-cluster-size", int, "10,50", "HDBSCAN's least cluster sizes")
@_grid("--selection", str, "eom,leaf", "HDBSCAN's selections")
@_grid("--k-range", _k_range, "4-8,6-12", "MDCUT's ranges of neighbours")
@_grid("--steepness", float, "2,3", "MDCUT's steepness")
@_grid("--kmeans-clusters", int, "2,3,4", "Numbers of clusters for k-means")
@_grid("--peak-k", int, "10,40", "Neighbours in the density that has the peaks")
@_grid("--prominence", float, "3,5", "The least prominences of a peak")
@click.option("--min-clusters", type=int, help="The fewest clusters that the winner may have.")
@click.option("--max-clusters", type=int, help="The most clusters that the winner may have.")
@click.option("--max-noise", type=float, metavar="SHARE", help="The most noise that the winner may have, from 0 to 1.")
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
