"""Plans and comparisons as a few lines for a terminal."""

from collections.abc import Mapping
from typing import Any

from disco_dist.building.plan import Plan
from disco_dist.execution.budget import size
from disco_dist.report import terminal, text

LONGEST_NAME = 48


def of_plan(plan: Plan) -> str:
    resources = plan.resources
    where = f"{resources.workers} workers of " if resources.workers else "this process, "
    lines = {
        "Points": f"{plan.shape[0]:,} rows, {plan.shape[1]:,} columns",
        "Method": plan.search.description + plan.where,
        "Blocks": f"{plan.layout.regions:,}, of at most {plan.layout.block_size:,} points",
        "Runs on": f"{where}{resources.threads} thread{'s' * (resources.threads > 1)}",
        "Memory": f"{size(plan.process_memory)} per process for tasks, of a budget of {size(resources.memory)}",
        "Coordinator": size(plan.coordinator_memory)
        + (", with the dendrogram in pieces" if plan.layout.piece_size else " for the dendrogram and scores"),
        "Scratch disk": size(plan.scratch_bytes) + (", held in memory unless there is a --tree" * plan.fits_in_memory),
    }
    return "\n".join(f"{name:<13}{value}" for name, value in lines.items())


def of_comparison(comparison: Mapping[str, Any]) -> str:
    """A comparison, in the form that --json prints, as a table with notes."""
    rows = [row | {"name": text.printable(row["name"], LONGEST_NAME)} for row in comparison["labellings"]]
    keys = list(dict.fromkeys(["rank", *(key for key in rows[0] if key in terminal.COLUMNS)]))
    if "silhouette_se" in keys and not any(row["silhouette_se"] for row in rows):
        keys.remove("silhouette_se")
    method = f" ({comparison['method']})" if "method" in comparison else ""
    order = f"ranked by {terminal.COLUMNS[comparison['ranked_by']][0]}" if rows[0]["rank"] else "no winner"
    lines = [f"{comparison['n_points']:,} points, {order}{method}", "", *terminal.table(rows, keys)]
    if "notes" in rows[0]:
        lines += ["", "Only DISCO judges the noise."]
        lines += [f"{row['name']}: {row['notes']}" for row in rows if row["notes"]]
    return "\n".join(lines)
