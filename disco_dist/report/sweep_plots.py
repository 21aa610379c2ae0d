"""Plots of the candidates that `tune` tried, from its table `candidates`."""

import pandas as pd
from dask.utils import natural_sort_key
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter

from disco_dist.errors import InputError
from disco_dist.report.plots import FAINT, INK, LITERAL, axes_or_new
from disco_dist.report.text import printable

LOG_SCALE_RATIO = 20
MOST_IN_LEGEND = 8
MOST_SERIES = 16


def plot_sweep(candidates: pd.DataFrame, algorithm: str, ax: Axes | None = None) -> Axes:
    """DISCO against one algorithm's parameter, with the measure that ranks the candidates, and a star on the winner."""
    tried = candidates[candidates["algorithm"] == algorithm]
    if tried.empty:
        known = ", ".join(candidates["algorithm"].unique())
        raise InputError(f"no candidate is from {algorithm!r}; there are {known}.")
    ax = axes_or_new(ax, (7, 4))
    if tried["value"].nunique() == 1 < tried["series"].nunique():
        _plot_series(ax, tried.sort_values("rank").head(MOST_SERIES))
    else:
        _plot_curves(ax, tried)
    for entry in ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)).get_texts():
        entry.set(**LITERAL)
    return ax


def _plot_curves(ax: Axes, tried: pd.DataFrame) -> None:
    ax.plot([], "-", color=INK, label="DISCO")
    ax.plot([], ":", color=INK, label=measure_of(tried))
    for series, curve in (curves := _by_series(tried)).items():
        name = printable(series) if 1 < len(curves) <= MOST_IN_LEGEND else ""
        (line,) = ax.plot(curve["value"], curve["disco"], marker="o", markersize=3, linewidth=1.4, label=name)
        ax.plot(curve["value"], curve[measure_of(tried)], ":", marker=".", markersize=2, color=line.get_color())
    if not (winner := tried[tried["rank"] == 1]).empty:
        ax.plot(winner["value"], winner[measure_of(tried)], "*", color=INK, markersize=13, label="winner")
    ax.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
    _label_axes(ax, tried, "score")


def plot_elbow(candidates: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The sum of squared errors of k-means against its number of clusters."""
    tried = candidates[candidates["sse"].notna()]
    if tried.empty:
        raise InputError("no candidate has an SSE; include k-means in the sweep.")
    ax = axes_or_new(ax, (7, 4))
    for curve in _by_series(tried).values():
        ax.plot(curve["value"], curve["sse"], marker="o", markersize=3, linewidth=1.4)
    ax.set_ylim(bottom=0)
    return _label_axes(ax, tried, "sum of squared errors")


def measure_of(candidates: pd.DataFrame) -> str:
    """The column that ranks the candidates. Results of release 0.1 have no support."""
    return "support" if "support" in candidates else "merit"


def _plot_series(ax: Axes, tried: pd.DataFrame) -> None:
    """Draw a row per series, for a parameter with a single value, which makes no curves."""
    lines = range(len(tried))
    ax.plot(tried["disco"], lines, "o", markersize=5, label="DISCO")
    ax.plot(tried[measure_of(tried)], lines, "|", markersize=9, color=INK, label=measure_of(tried))
    if tried["rank"].iloc[0] == 1:
        ax.plot(tried[measure_of(tried)].iloc[0], 0, "*", color=INK, markersize=13, label="winner")
    ax.set_yticks(lines, [printable(series) for series in tried["series"]], **LITERAL)
    ax.set(xlabel="score", ylim=(len(tried) - 0.5, -0.5))
    ax.grid(axis="y", linewidth=0.4)


def _by_series(tried: pd.DataFrame) -> dict[str, pd.DataFrame]:
    series = tried["series"]
    if "min_points" in tried and tried["min_points"].nunique() > 1:
        series = (series + ", min_points " + tried["min_points"].astype(str)).str.lstrip(", ")
    curves = {str(name): curve.sort_values("value") for name, curve in tried.groupby(series)}
    return {name: curves[name] for name in sorted(curves, key=natural_sort_key)}


def _label_axes(ax: Axes, tried: pd.DataFrame, measure: str) -> Axes:
    ax.set_ylabel(measure)
    values = tried["value"]
    if values.max() > LOG_SCALE_RATIO * values.min() > 0:
        # Linear near 0, since rounding among duplicates can put a value at 1e-19.
        ax.set_xscale("symlog", linthresh=max(values.min(), values.median() / LOG_SCALE_RATIO**2), linscale=0.3)
        ax.autoscale(axis="x")  # the linear scale's margin reached below 0
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    elif (values % 1 == 0).all():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel(printable(" / ".join(tried["parameter"].unique()), 60), **LITERAL)
    return ax
