"""Results and tables as a few lines for a terminal."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from disco_dist.report import text
from disco_dist.report.shown import Shown

CLUSTERS_SHOWN = 5
LONGEST_LABEL = 20

# By a row's key: the heading and the format.
COLUMNS = {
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


def of_result(result: Shown) -> str:
    summary = result.summary
    lines = [
        f"DISCO {summary['score']:.10f} ({summary['method']})",
        text.counts(summary),
        *filter(None, [text.columns(summary), text.space(summary), text.chance(result)]),
        "",
    ]
    halves = [
        ("Clustered points", summary["clustered_score"], 1 - summary["noise_share"]),
        ("Noise", summary["noise_score"], summary["noise_share"]),
    ]
    lines += _aligned([(name, text.number(mean, "+.3f"), f"{share:.1%} of the points") for name, mean, share in halves])
    if bar := text.noise_bar(summary):
        lines.append(bar)
    lines += text.joined(result, {}) + text.changes(summary)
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
    if summary["audit"]:
        lines += ["", text.audit(summary)]
    return "\n".join(lines)


def table(rows: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> list[str]:
    def cell(value: Any, form: str) -> str:
        return ("yes" if value else "no") if isinstance(value, bool) else text.number(value, form)

    cells = [[cell(row[key], COLUMNS[key][1]) for key in keys] for row in rows]
    left = [position for position, key in enumerate(keys) if COLUMNS[key][1] == "s"]
    return _aligned([[COLUMNS[key][0] for key in keys], *cells], left)


def _aligned(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> list[str]:
    """The lines of a table, padded by the width that a terminal gives each character, and never wrapped or cut."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(position: int, cell: str) -> str:
        padding = " " * (widths[position] - cell_len(cell))
        return cell + padding if position in left else padding + cell

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
