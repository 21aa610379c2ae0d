"""Plans, results, comparisons and tunings as a few lines for a terminal."""

from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.cells import cell_len

from disco_dist.building.plan import Plan
from disco_dist.execution.budget import size
from disco_dist.report import text
from disco_dist.result import Result

if TYPE_CHECKING:
    from disco_dist.tuning.tuner import Tuning

CLUSTERS_SHOWN = 5
LONGEST_LABEL = 20
LONGEST_NAME = 48

# By a row's key: the heading and the format.
_COLUMNS = {
    "rank": ("Rank", "d"),
    "name": ("Labelling", "s"),
    "call": ("Candidate", "s"),
    "support": ("Support", ".3f"),
    "disco": ("DISCO", "+.4f"),
    "merit": ("Merit", "+.3f"),
    "separated": ("Separated", ""),
    "silhouette": ("Silhouette", "+.4f"),
    "silhouette_se": ("Std. error", ".4f"),
    "calinski_harabasz": ("Calinski-Harabasz", ".6g"),
    "dunn": ("Dunn", ".4g"),
    "davies_bouldin": ("Davies-Bouldin", ".4g"),
    "dbcv": ("DBCV", "+.4f"),
    "ari": ("ARI", "z.3f"),
    "n_clusters": ("Clusters", ",d"),
    "noise_share": ("Noise", ".1%"),
    "largest_cluster_share": ("Largest", ".1%"),
}


def of_plan(plan: Plan) -> str:
    resources = plan.resources
    where = f"{resources.workers} workers of " if resources.workers else "this process, "
    lines = {
        "Points": f"{plan.shape[0]:,} rows, {plan.shape[1]:,} columns",
        "Method": plan.search.description,
        "Blocks": f"{plan.layout.regions:,}, of at most {plan.layout.block_size:,} points",
        "Runs on": f"{where}{resources.threads} thread{'s' * (resources.threads > 1)}",
        "Memory": f"{size(plan.process_memory)} per process for tasks, of a budget of {size(resources.memory)}",
        "Coordinator": size(plan.coordinator_memory)
        + (", with the dendrogram in pieces" if plan.layout.piece_size else " for the dendrogram and scores"),
        "Scratch disk": size(plan.scratch_bytes) + (", held in memory unless there is a --tree" * plan.fits_in_memory),
    }
    return "\n".join(f"{name:<13}{value}" for name, value in lines.items())


def of_result(result: Result) -> str:
    summary = result.summary
    lines = [
        f"DISCO {result.score:.10f} ({result.method})",
        text.counts(summary),
        *filter(None, [text.columns(summary), text.space(summary), text.chance(summary, result.settings["metric"])]),
        "",
    ]
    halves = [
        ("Clustered points", summary["clustered_score"], 1 - summary["noise_share"]),
        ("Noise", summary["noise_score"], summary["noise_share"]),
    ]
    lines += _aligned([(name, text.number(mean, "+.3f"), f"{share:.1%} of the points") for name, mean, share in halves])
    if bar := text.noise_bar(summary):
        lines.append(bar)
    count, unit = summary["n_clusters"], text.unit(result.settings)
    listings = {"Weakest first:": result.weakest(count)} if 0 < count <= 2 * CLUSTERS_SHOWN else {}
    if count > 2 * CLUSTERS_SHOWN:
        listings[f"The {CLUSTERS_SHOWN} largest of {count:,} clusters:"] = text.largest(result, CLUSTERS_SHOWN)
        listings[f"The {CLUSTERS_SHOWN} weakest:"] = result.weakest(CLUSTERS_SHOWN)
    for title, positions in listings.items():
        rows = text.cluster_rows(result, positions, LONGEST_LABEL)
        lines += ["", title, *_aligned([list(rows[0]), *(list(row.values()) for row in rows)], left=(0, 5))]
    if listings:
        lines.append(f"Distances are {unit}.")
    if result.audit:
        lines += ["", text.audit(summary)]
    return "\n".join(lines)


def of_comparison(comparison: Mapping[str, Any]) -> str:
    """A comparison, in the form that --json prints, as a table with notes."""
    rows = [row | {"name": text.printable(row["name"], LONGEST_NAME)} for row in comparison["labellings"]]
    keys = list(dict.fromkeys(["rank", *(key for key in rows[0] if key in _COLUMNS)]))
    if "silhouette_se" in keys and not any(row["silhouette_se"] for row in rows):
        keys.remove("silhouette_se")
    method = f" ({comparison['method']})" if "method" in comparison else ""
    order = f"ranked by {_COLUMNS[comparison['ranked_by']][0]}" if rows[0]["rank"] else "no winner"
    lines = [f"{comparison['n_points']:,} points, {order}{method}", "", *_table(rows, keys)]
    if "notes" in rows[0]:
        lines += ["", "Only DISCO judges the noise."]
        lines += [f"{row['name']}: {row['notes']}" for row in rows if row["notes"]]
    return "\n".join(lines)


def of_tuning(tuning: "Tuning", candidates: Sequence[dict[str, Any]], top: int) -> str:
    """The winner, and the `top` candidates that are no mere variants of a better one."""
    from disco_dist.tuning.tuner import as_call, no_structure

    ending = ", min_points={min_points}" if len({row["min_points"] for row in candidates}) > 1 else ""
    best = [row for row in candidates if row["eligible"] and row["similar_to"] == row["rank"]][:top]
    rows = [row | {"call": as_call(row["algorithm"], row["parameters"]) + ending.format_map(row)} for row in best]
    lines = [] if tuning.has_structure else [no_structure(tuning.result)]
    lines.append(f"Best of {len(candidates)} candidates: {as_call(tuning.algorithm, tuning.parameters)}")
    table = _table(rows, ["rank", "support", "disco", "n_clusters", "noise_share", "call"])
    lines += [of_result(tuning.result), "", *table, "", f"Nearest in scikit-learn: {tuning.sklearn_call}"]
    return "\n".join(lines)


def _table(rows: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> list[str]:
    def cell(value: Any, form: str) -> str:
        return ("yes" if value else "no") if isinstance(value, bool) else text.number(value, form)

    cells = [[cell(row[key], _COLUMNS[key][1]) for key in keys] for row in rows]
    left = [position for position, key in enumerate(keys) if _COLUMNS[key][1] == "s"]
    return _aligned([[_COLUMNS[key][0] for key in keys], *cells], left)


def _aligned(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> list[str]:
    """The lines of a table, padded by the width that a terminal gives each character, and never wrapped or cut."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(position: int, cell: str) -> str:
        padding = " " * (widths[position] - cell_len(cell))
        return cell + padding if position in left else padding + cell

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
