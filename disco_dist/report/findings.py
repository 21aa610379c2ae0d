"""The few things about a result that most need saying, in words."""

import numpy as np

from disco_dist.inputs.messages import counted
from disco_dist.report import text
from disco_dist.result import Result

DOMINANT_SHARE = 0.95


def findings(result: Result) -> list[str]:
    summary = result.summary
    if not summary["n_clusters"]:
        return ["Every point is labelled as noise, which scores -1 by definition."]
    if summary["n_clusters"] == 1 and not summary["n_noise"]:
        return ["All points are in one cluster, which scores 0 by definition."]
    found = [
        text.chance(summary, result.settings["metric"]),
        _of_clusters(result),
        _of_noise(result),
        text.space(summary),
    ]
    if summary["largest_cluster_share"] >= DOMINANT_SHARE:
        found.append(
            f"One cluster holds {summary['largest_cluster_share']:.1%} of the points. Such a labelling can score "
            "well without revealing any structure."
        )
    return [sentence for sentence in found if sentence]


def _of_clusters(result: Result) -> str:
    table = result.cluster_arrays
    sizes, means = table["size"][:-1], table["mean_score"][:-1]
    below_zero = np.rint(sizes * table["share_below_zero"][:-1]).astype(int)
    if not below_zero.any():
        return "No clustered point scores below zero: none is better connected to another cluster than to its own."
    most = below_zero.argmax()
    rival = table["main_rival"][most]
    sentence = f"{below_zero.sum():,} of {sizes.sum():,} clustered points score below zero"
    if weak := (means < 0).sum():
        sentence += f", and so does the mean of {counted(weak, 'cluster')}"
    sentence += f". Cluster {text.in_sentence(table['label'][most])} has the most such points ({below_zero[most]:,})"
    return sentence + (f"; its main rival is {text.in_sentence(table['label'][rival])}." if rival >= 0 else ".")


def _of_noise(result: Result) -> str:
    if (bar := text.noise_bar(result.summary)) is None:
        return ""
    table = result.cluster_arrays
    if not (share := table["share_below_zero"][-1]):
        return f"{bar} No noise point lies in a denser place."
    sentence = f"{bar} {share:.1%} of the noise lies in denser places, and so scores below zero."
    if result.summary["n_clusters"] > 1:
        runner_up = np.sort(table["max_core_distance"][:-1])[-2]
        sentence += f" The next cluster would set the bar at {text.distance(runner_up)}."
    return sentence
