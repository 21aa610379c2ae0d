"""Plots of the candidates that `tune` tried, from its table `candidates`."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter

from disco_dist.errors import InputError
from disco_dist.report import style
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
    ax = style.axes_or_new(ax, (7, 4))
    if tried["value"].nunique() == 1 < tried["series"].nunique():
        return _plot_series(ax, tried.sort_values("rank").head(MOST_SERIES))
    handles = [Line2D([], [], color=style.INK, linestyle=line) for line in ("-", ":")]
    names = ["DISCO", measure_of(tried)]
    for series, curve in (curves := list(_curves(tried))):
        (line,) = ax.plot(curve["value"], curve["disco"], marker="o", markersize=3, linewidth=1.4)
        ax.plot(curve["value"], curve[measure_of(tried)], ":", marker=".", markersize=2, color=line.get_color())
        if series and 1 < len(curves) <= MOST_IN_LEGEND:
            handles.append(line)
            names.append(printable(series))
    if not (winner := tried[tried["rank"] == 1]).empty:
        handles += ax.plot(winner["value"], winner["disco"], "*", color=style.INK, markersize=13)
        names.append("winner")
    legend = ax.legend(handles, names, frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    for entry in legend.get_texts():
        entry.set(**style.LITERAL)
    ax.axhline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    ax.set_ylabel("score")
    return _with_parameter_axis(ax, tried)


def plot_elbow(candidates: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """The sum of squared errors of k-means against its number of clusters."""
    tried = candidates[candidates["sse"].notna()]
    if tried.empty:
        raise InputError("no candidate has an SSE; include k-means in the sweep.")
    ax = style.axes_or_new(ax, (7, 4))
    for _, curve in _curves(tried):
        ax.plot(curve["value"], curve["sse"], marker="o", markersize=3, linewidth=1.4)
    ax.set_ylabel("sum of squared errors")
    ax.set_ylim(bottom=0)
    return _with_parameter_axis(ax, tried)


def measure_of(candidates: pd.DataFrame) -> str:
    """Results of release 0.1 were ranked by merit."""
    return "support" if "support" in candidates else "merit"


def _plot_series(ax: Axes, tried: pd.DataFrame) -> Axes:
    """A line per series, for a parameter with a single value, which makes no curves."""
    lines = range(len(tried))
    ax.plot(tried["disco"], lines, "o", markersize=5, label="DISCO")
    ax.plot(tried[measure_of(tried)], lines, "|", markersize=9, color=style.INK, label=measure_of(tried))
    if tried["rank"].iloc[0] == 1:
        ax.plot(tried["disco"].iloc[0], 0, "*", color=style.INK, markersize=13, label="winner")
    ax.set_yticks(lines, [printable(series) for series in tried["series"]], **style.LITERAL)
    ax.set(xlabel="score", ylim=(len(tried) - 0.5, -0.5))
    ax.grid(axis="y", linewidth=0.4)
    ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _curves(tried: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    if "min_points" in tried and tried["min_points"].nunique() > 1:
        tried = tried.assign(
            series=(tried["series"] + ", min_points " + tried["min_points"].astype(str)).str.lstrip(", ")
        )
    for series, curve in tried.sort_values("value").groupby("series"):
        yield str(series), curve


def _with_parameter_axis(ax: Axes, tried: pd.DataFrame) -> Axes:
    values = tried["value"]
    if values.max() > LOG_SCALE_RATIO * values.min() > 0:
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    elif (values % 1 == 0).all():
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel(printable(" / ".join(tried["parameter"].unique()), 60), **style.LITERAL)
    return ax
