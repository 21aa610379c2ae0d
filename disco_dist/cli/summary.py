"""Plans and results as a few lines for a person."""

from disco_dist.plan import Plan, size
from disco_dist.result import Result


def of_plan(plan: Plan) -> str:
    resources = plan.resources
    where = f"{resources.workers} workers of " if resources.workers else "this process, "
    lines = {
        "Points": f"{plan.shape[0]:,} rows, {plan.shape[1]:,} columns",
        "Method": plan.method + (", k-d trees" if plan.kd_tree else ", matrix products" * (plan.method == "exact")),
        "Blocks": f"{plan.layout.regions:,}, of at most {plan.layout.block_size:,} points",
        "Runs on": f"{where}{resources.threads} thread{'s' * (resources.threads > 1)}",
        "Memory": f"{size(plan.process_memory)} per process for tasks, of a budget of {size(resources.memory)}",
        "Coordinator": f"{size(plan.coordinator_memory)} for the dendrogram and scores",
        "Scratch disk": size(plan.scratch_bytes) + (", held in memory unless there is a --tree" * plan.fits_in_memory),
    }
    return "\n".join(f"{name:<13}{text}" for name, text in lines.items())


def of_result(result: Result) -> str:
    summary = result.summary
    return (
        f"DISCO {result.score:.10f} ({result.method})\n"
        f"{summary['n_points']:,} points, {summary['n_clusters']:,} clusters, {summary['n_noise']:,} noise"
    )
