"""Users' labels and names as harmless text, and the sentences that explain a result."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from disco_dist.geometry import Geometry
from disco_dist.inputs.messages import counted
from disco_dist.scoring.merit import next_step

LONGEST_LABEL = 32
MOST_COLUMNS_NAMED = 12


def printable(value: object, longest: int = LONGEST_LABEL) -> str:
    """On one line and short, with control characters spelled out so that they cannot steer a terminal."""
    text = "".join(
        character if character.isprintable() or unicodedata.category(character) == "Zs" else ascii(character)[1:-1]
        for character in str(value)
    )
    if len(text) <= longest:
        return text
    # Long names tend to differ at their ends.
    tail = (longest - 3) // 2
    return f"{text[: longest - 3 - tail]}...{text[-tail:]}"


def in_sentence(label: object) -> str:
    return f'"{printable(label)}"' if isinstance(label, str) else str(label)


def number(value: Any, form: str) -> str:
    """A dash stands for a value that does not apply."""
    return "-" if value is None or value != value else format(value, form)


def distance(value: Any) -> str:
    """Four digits, but 23,470 rather than 2.347e+04."""
    return number(value, ",.0f" if value is not None and 1_000 <= abs(value) < 1e9 else ".4g")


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
    if summary["pca"] is None:
        return "Scored on standardized columns." if summary["standardize"] else None
    of = " of the standardized columns" * summary["standardize"]
    components = counted(summary["pca"], "principal component")
    return f"Scored on {components}{of}, with {summary['pca_variance']:.1%} of the variance."


def unit(settings: Mapping[str, Any]) -> str:
    """To follow "Distances are"."""
    of_columns = "in standard deviations" if settings.get("standardize") else "in the units of the columns"
    units = {"geographic": "in metres", "haversine": "in radians", "hamming": "shares of the columns"}
    units |= {"cosine": "1 minus the cosine", "correlation": "1 minus the correlation", "precomputed": "as given"}
    return units.get(settings["metric"], of_columns)


def chance(summary: Mapping[str, Any], metric: str) -> str | None:
    if summary["separated"] is not False or summary["n_clusters"] + bool(summary["n_noise"]) < 2:
        return None
    verdict = "This labelling does no better than chance: gaps in density do not separate its clusters."
    return f"{verdict} {advice(summary, metric)}"


def advice(summary: Mapping[str, Any], metric: str, may_tune: bool = True) -> str:
    if not Geometry(metric).is_spatial:
        return next_step(1, True, may_tune)
    has_one_unit = summary["standardize"] or Geometry(metric).on_sphere
    return next_step(summary["pca"] or summary["n_columns"], has_one_unit, may_tune)


def noise_bar(summary: Mapping[str, Any]) -> str | None:
    if not summary["n_noise"] or (bar := summary["noise_bar"]) is None:
        return None
    return (
        f"Row {bar['row']} of cluster {in_sentence(bar['cluster'])} sets the bar for all noise: "
        f"a core distance of {distance(bar['core_distance'])}."
    )


def audit(summary: Mapping[str, Any]) -> str:
    findings, error = summary["audit"], summary.get("error")
    return (
        f"Audit of {findings['rows']:,} rows: {findings['recall']:.2%} of neighbours found, "
        f"core distances {findings['core_error_mean']:.3%} too large on average."
    ) + ("" if error is None else f" The score is likely within {error:.5f} of the exact one.")
