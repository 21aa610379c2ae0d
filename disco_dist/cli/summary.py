"""Plans, results and comparisons as a few lines for a person."""

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len

from disco_dist.building.plan import Plan
from disco_dist.execution.budget import size
from disco_dist.report import text
from disco_dist.result import Result

if TYPE_CHECKING:
    import pandas as pd

CLUSTERS_SHOWN = 5
LONGEST_LABEL = 20
LONGEST_NAME = 48

_COMPARED = {
    "rank": ("Rank", "d"),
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
    headings = text.CLUSTER_HEADINGS._replace(max_core_distance="Max core")
    for title, positions in listings.items():
        rows = text.cluster_rows(result, positions, LONGEST_LABEL)
        lines += ["", title, *_aligned([headings, *rows], left=(0, 5))]
    if listings:
        lines.append(f"Distances are {unit}.")
    if result.audit:
        lines += ["", text.audit(summary)]
    return "\n".join(lines)


def of_comparison(frame: "pd.DataFrame") -> str:
    shown = [column for column in frame if column in _COMPARED]
    if "silhouette_se" in frame and not frame["silhouette_se"].any():
        shown.remove("silhouette_se")
    frame = frame.astype(object).where(frame.notna(), None)
    if "separated" in frame:
        frame["separated"] = ["yes" if separated else "no" for separated in frame["separated"]]
    names = [text.printable(name, LONGEST_NAME) for name in frame.index]
    columns = [
        [_COMPARED[name][0], *(text.number(value, _COMPARED[name][1]) for value in frame[name])] for name in shown
    ]
    columns.insert(1, ["Labelling", *names])
    facts = frame.attrs
    method = f" ({facts['method']})" if "method" in facts else ""
    order = f"ranked by {_COMPARED[facts['ranked_by']][0]}" if frame["rank"].notna().any() else "no winner"
    lines = [f"{facts['n_points']:,} points, {order}{method}", ""]
    lines += _aligned(list(zip(*columns, strict=True)), left=(1,))
    if "notes" in frame:
        lines += ["", "Only DISCO judges the noise."]
        lines += [f"{name}: {note}" for name, note in zip(names, frame["notes"], strict=True) if note]
    return "\n".join(lines)


def _aligned(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> list[str]:
    """Padded by the cells that a terminal gives each character. Lines are never wrapped or cut."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(position: int, cell: str) -> str:
        padding = " " * (widths[position] - cell_len(cell))
        return cell + padding if position in left else padding + cell

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
