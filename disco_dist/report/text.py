"""The sentences and tables that explain a result, with users' labels and names as harmless text."""

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from disco_dist.arrays import Array
from disco_dist.inputs.messages import counted
from disco_dist.metrics import METRICS
from disco_dist.report.shown import Shown

LONGEST_LABEL = 32
MOST_COLUMNS_NAMED = 12
DOMINANT_SHARE = 0.95
JOINED_NAMED, CHANGES_NAMED = 3, 5
AMPLE_DIMENSIONS = 10  # in more, gaps in density are rare


def printable(value: object, longest: int = LONGEST_LABEL) -> str:
    """A value as one short line, with control characters spelled out so that they cannot steer a terminal."""
    text = "".join(
        character if character.isprintable() or unicodedata.category(character) == "Zs" else ascii(character)[1:-1]
        for character in str(value)
    )
    if len(text) <= longest:
        return text
    # Long names tend to differ at their ends.
    tail = (longest - 3) // 2
    return f"{text[: longest - 3 - tail]}...{text[-tail:]}"


def _in_sentence(label: object) -> str:
    return f'"{printable(label)}"' if isinstance(label, str) else str(label)


def number(value: Any, form: str) -> str:
    """A formatted number, or a dash for a value that does not apply."""
    return "-" if value is None or value != value else format(value, form)


def distance(value: Any) -> str:
    """A distance to four digits, but 23,470 rather than 2.347e+04."""
    return number(value, ",.0f" if value is not None and 1_000 <= abs(value) < 1e9 else ".4g")


def records(frame: Any) -> list[dict[str, Any]]:
    """The rows of a pandas frame as dictionaries of Python's own values, with None for those that are missing."""
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def counts(summary: Mapping[str, Any]) -> str:
    text = f"{counted(summary['n_points'], 'point')}, {counted(summary['n_clusters'], 'cluster')}"
    text += f", {summary['n_noise']:,} noise"
    return text + (f", {counted(summary['n_omitted'], 'row')} omitted" if summary["n_omitted"] else "")


def columns(summary: Mapping[str, Any]) -> str | None:
    if not (names := summary["columns"]):
        return None
    more = f", and {len(names) - MOST_COLUMNS_NAMED:,} more" if len(names) > MOST_COLUMNS_NAMED else ""
    return f"Columns: {', '.join(map(printable, names[:MOST_COLUMNS_NAMED]))}{more}"


def space(summary: Mapping[str, Any]) -> str | None:
    sentences = ["Scored on standardized columns."] * summary["standardize"]
    if summary["pca"] is not None:
        of = " of the standardized columns" * summary["standardize"]
        components = counted(summary["pca"], "principal component")
        sentences = [f"Scored on {components}{of}, with {summary['pca_variance']:.1%} of the variance."]
    sentences += ["The points were smoothed: each has moved towards its neighbours."] * summary["smooth"]
    return " ".join(sentences) or None


def unit(settings: Mapping[str, Any]) -> str:
    """The unit of distances, as the words that follow "Distances are"."""
    if settings.get("smooth"):
        return "between the smoothed points"
    of_columns = "in standard deviations" if settings.get("standardize") else "in the units of the columns"
    return METRICS[settings["metric"]].unit or of_columns


def chance(result: Shown) -> str | None:
    summary = result.summary
    if summary["separated"] is None or summary["n_clusters"] + bool(summary["n_noise"]) < 2:
        return None
    if summary["separated"]:
        return "This labelling is separated: it scores clearly better than shuffled labels would."
    verdict = "This labelling does no better than chance: gaps in density do not separate its clusters."
    return f"{verdict} {next_step(result.settings, summary['n_columns'])}"


def joined(result: Shown, texts: Mapping[int, str]) -> list[str]:
    """A sentence for each of the largest clusters that join two groups. `texts` has the user's words for rows."""
    return [
        f"Cluster {_in_sentence(cluster['label'])} joins two groups that are {distance(cluster['gap'])} apart. "
        f"The smaller has {cluster['group_size']:,} of its {cluster['size']:,} points: "
        + ", ".join(_in_sentence(texts[row]) if row in texts else f"row {row}" for row in cluster["rows"])
        + (", and others." if cluster["group_size"] > len(cluster["rows"]) else ".")
        for cluster in result.joined_records[:JOINED_NAMED]
    ]


def changes(summary: Mapping[str, Any]) -> list[str]:
    """How the clusters have changed, if the result was compared with an earlier one."""
    if not (found := summary.get("changes")):
        return []
    tally = ", ".join(f"{count:,} {kind}" for kind, count in found["counts"].items() if count) or "none"
    named = [change(row) for row in found["clusters"][:CHANGES_NAMED] if row["change"] != "kept"]
    return [f"Clusters since the earlier run: {tally}.", *(f"{clause[0].upper()}{clause[1:]}." for clause in named)]


def change(row: Mapping[str, Any]) -> str:
    """A clause about one row of the changes."""
    if row["rows"]:
        return f"a dense group of {row['size']:,} noise points is new, with the rows {', '.join(map(str, row['rows']))}"
    name, before, now = f"cluster {_in_sentence(row['label'])}", row["earlier_size"], row["size"]
    if not before:
        return f"{name} is new, with {counted(now, 'row')}"
    if not now:
        return f"{name} of {counted(before, 'row')} has vanished"
    return f"{name} has {row['change']} by {abs(row['share_change']):.0%} of its share: {before:,} rows, now {now:,}"


def of_search(tuning: Mapping[str, Any]) -> list[str]:
    """What a user of the winner should know, from the summary of `tune`."""
    found = []
    if grid := tuning.get("edge"):
        flag = grid.replace("_", "-")
        found.append(f"The winner lies at the edge of its grid; a wider --{flag} ({grid}=) may find a better one.")
    lineage = tuning.get("lineage") or {"splits": [], "merges": []}
    for form, key in (("Cluster {} has split into {}.", "splits"), ("Cluster {} is a merge of {}.", "merges")):
        found += [
            form.format(own["cluster"], ", ".join(map(str, own["parts"]))) for own in lineage[key][:CHANGES_NAMED]
        ]
    if (agreement := tuning.get("sklearn_agreement")) is not None and agreement < 1:
        found.append(f"The scikit-learn call agrees with the winner to an adjusted Rand index of {agreement:.2f}.")
    return found


def noise_bar(summary: Mapping[str, Any]) -> str | None:
    if not summary["n_noise"] or (bar := summary["noise_bar"]) is None:
        return None
    return (
        f"Row {bar['row']}, in cluster {_in_sentence(bar['cluster'])}, sets the bar for all noise: "
        f"a core distance of {distance(bar['core_distance'])}."
    )


def audit(summary: Mapping[str, Any]) -> str:
    findings, error = summary["audit"], summary.get("error")
    return (
        f"Audit of {findings['rows']:,} rows: {findings['recall']:.2%} of neighbours found, "
        f"core distances {findings['core_error_mean']:.3%} too large on average."
    ) + ("" if error is None else f" The score is likely within {error:.5f} of the exact one.")


def findings(result: Shown, texts: Mapping[int, str]) -> list[str]:
    summary = result.summary
    if not summary["n_clusters"]:
        return ["Every point is labelled as noise, which scores -1 by definition."]
    if summary["n_clusters"] == 1 and not summary["n_noise"]:
        return ["All points are in one cluster, which scores 0 by definition."]
    found = [chance(result), *changes(summary), _of_clusters(result), *joined(result, texts)]
    found += [_of_noise(result), space(summary)]
    if summary["largest_cluster_share"] >= DOMINANT_SHARE:
        found.append(
            f"One cluster holds {summary['largest_cluster_share']:.1%} of the points. Such a labelling can score "
            "well without revealing any structure."
        )
    return [sentence for sentence in found if sentence]


def _of_clusters(result: Shown) -> str:
    table = result.cluster_arrays
    sizes, means = table["size"][:-1], table["mean_score"][:-1]
    below_zero = np.rint(sizes * table["share_below_zero"][:-1]).astype(int)
    if not below_zero.any():
        return "No clustered point scores below zero: none is better connected to another cluster than to its own."
    most = below_zero.argmax()
    rival = table["main_rival"][most]
    sentence = f"{below_zero.sum():,} of {sizes.sum():,} clustered points score below zero"
    if weak := int((means < 0).sum()):
        sentence += f", and so does the mean of {counted(weak, 'cluster')}"
    sentence += f". Cluster {_in_sentence(table['label'][most])} has the most such points ({below_zero[most]:,})"
    return sentence + (f"; its main rival is {_in_sentence(table['label'][rival])}." if rival >= 0 else ".")


def _of_noise(result: Shown) -> str:
    if (bar := noise_bar(result.summary)) is None:
        return ""
    table = result.cluster_arrays
    if not (share := table["share_below_zero"][-1]):
        return f"{bar} No noise point lies in a denser place."
    sentence = f"{bar} {share:.1%} of the noise lies in denser places, and so scores below zero."
    if result.summary["n_clusters"] > 1:
        runner_up = np.sort(table["max_core_distance"][:-1])[-2]
        sentence += f" The next cluster would set the bar at {distance(runner_up)}."
    return sentence


def cluster_rows(result: Shown, positions: Iterable[int], longest: int) -> list[dict[str, str]]:
    """The cells of these rows of the table of clusters, by their headings. Position -1 is the noise."""
    table = result.cluster_arrays
    labels, rivals = table["label"], table["main_rival"]
    return [
        {
            "Cluster": "(noise)" if position == -1 else printable(labels[position], longest),
            "Size": f"{table['size'][position]:,}",
            "Mean score": number(table["mean_score"][position], "+.3f"),
            "Below zero": number(table["share_below_zero"][position], ".1%"),
            "Max core": distance(table["max_core_distance"][position]),
            "Main rival": printable(labels[rivals[position]], longest) if rivals[position] >= 0 else "-",
        }
        for position in positions
    ]


def largest(result: Shown, count: int) -> Array:
    return np.argsort(-result.cluster_arrays["size"][:-1], kind="stable")[:count]


def weakest_and_largest(result: Shown, count: int) -> Array:
    """Up to `count` clusters, weakest first. Half are the largest, since the weakest of many are often tiny."""
    by_weakness = result.weakest(result.summary["n_clusters"])
    chosen = np.isin(by_weakness, largest(result, count // 2))
    chosen[np.flatnonzero(~chosen)[: count - chosen.sum()]] = True
    return by_weakness[chosen]


def can_be_smoothed(metric: str, dimensions: int) -> bool:
    """Whether `smooth` is worth a try, for points that have this many columns."""
    return dimensions > AMPLE_DIMENSIONS and not METRICS[metric].measure


def next_step(settings: Mapping[str, Any], n_columns: int, may_tune: bool = True) -> str:
    """What to try for a labelling that is not separated on a tree of these settings."""
    metric, dimensions = METRICS[settings["metric"]], settings.get("pca") or n_columns
    steps = []
    if not (settings.get("smooth") or metric.measure):
        is_wide = can_be_smoothed(metric.name, n_columns)
        steps += ["--smooth (smooth=True), which opens gaps in embeddings"] * is_wide
        steps += ["fewer dimensions, with --pca 2 (pca=2)"] * (dimensions > 2 and not is_wide)
        has_one_unit = settings.get("standardize") or metric.on_sphere
        steps += ["--standardize, if the columns' units differ"] * (dimensions > 1 and not has_one_unit)
    steps += ["tune, which searches for a labelling that is separated"] * may_tune
    return f"Try {'; or '.join(steps)}." if steps else ""
