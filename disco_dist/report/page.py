"""The HTML report: one file, without scripts, that needs no network."""

import base64
import io
import warnings
from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import PurePosixPath
from typing import Any, Unpack

import jinja2
import matplotlib.style
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from disco_dist.arrays import Array
from disco_dist.inputs.tables.table import as_names
from disco_dist.kernels.codes import NOISE
from disco_dist.options import TableOptions
from disco_dist.report import plots, sweep_plots, text, thinning
from disco_dist.report.profiles import describe_clusters, on_coordinates
from disco_dist.report.row_texts import read_texts
from disco_dist.result import Result, census, open_result
from disco_dist.scoring.changes import cluster_changes, summarise
from disco_dist.storage.atomic import FilePath, checked_target, replacing
from disco_dist.version import __version__

# How a later run knows that it may replace the file.
FIRST_LINES = "<!DOCTYPE html>\n<!-- disco-dist report -->\n"
CLUSTERS_PLOTTED = 20
CLUSTERS_LISTED = 500
POINTS_LISTED = 20
COLUMNS_LISTED = 24
CANDIDATES_LISTED = 10
HALF_WIDTH, FULL_WIDTH = 6.2, 12.6  # inches
MAP_MARGINS = 0.8, 0.85, 0.6, 0.18  # left, right, bottom and top, in inches
DOTS_PER_INCH = 170

_PLOT_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",  # the browser sets the text, and has fonts for scripts that Matplotlib's lacks
    "svg.hashsalt": "disco-dist",
    "font.size": 9.5,
    "axes.edgecolor": plots.FAINT,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), plots.INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), plots.FAINT),
}


def write_report(
    result: Result,
    path: FilePath,
    *,
    title: str | None = None,
    overwrite: bool = False,
    points: Any = None,
    coordinates: Any = None,
    earlier: Result | FilePath | None = None,
    **options: Unpack[TableOptions],
) -> None:
    """Write a page that explains the result: maps, scores per cluster, the noise, and the points to review.

    With `points`, the rows that were scored, it also shows each cluster's medians and ranges; `options` are those of
    `describe_clusters`. Any of `columns` that hold text are shown for the central and the doubtful points instead.
    With `coordinates`, two per row such as a UMAP's, the maps are drawn on those.
    With `earlier`, a result or its store, it shows how each cluster has changed since.
    An earlier report at `path` is replaced, and any other file only with `overwrite`.
    """
    target = checked_target(path, result.location, overwrite, FIRST_LINES.encode())
    with result.at_hand() as held:
        drawn = held if coordinates is None else on_coordinates(held, coordinates, **(options | {"columns": None}))
        if earlier is not None:
            drawn, before = copy(drawn), earlier if isinstance(earlier, Result) else open_result(earlier)
            drawn.summary = held.summary | {"changes": summarise(cluster_changes(census(held), census(before)))}
        page = _page(drawn, title, points, options)
    with replacing(target) as file:
        file.write((FIRST_LINES + page).encode())


def _page(result: Result, title: str | None, points: Any, options: TableOptions) -> str:
    doubtful, exemplars = result.numbered_doubtful(POINTS_LISTED), result.exemplar_rows()
    noise = result.to_numbered_frame(result.worst_rows(POINTS_LISTED, noise=True))
    profiles, texts = None, dict[int, str]()
    if points is not None:
        joined = [row for cluster in result.joined_records for row in cluster["rows"]]
        rows = np.r_[doubtful.index, noise.index, exemplars, joined].astype(int)
        named = as_names(options.get("columns"))
        of_text, texts = read_texts(result, points, named or [], rows, options)
        if (numbers := named and [name for name in named if name not in of_text]) or not of_text:
            profiles = _profiles(result, describe_clusters(result, points, **(options | {"columns": numbers})))
    if title is None:
        title = "DISCO report" if result.location is None else PurePosixPath(repr(result.location)).name
    loader = jinja2.PackageLoader("disco_dist.report")
    templates = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    templates.filters |= {function.__name__: function for function in (text.number, text.distance, text.printable)}
    templates.filters["score_colour"] = lambda score: to_hex(tuple(plots.SCORE_COLOURS.to_rgba(score)))
    return templates.get_template("report.html").render(
        title=title,
        version=__version__,
        text=text,
        result=result,
        summary=result.summary,
        maps=_maps(result),
        clusters=_clusters(result, exemplars),
        texts=texts,
        profiles=profiles,
        doubtful=text.records(doubtful.reset_index()),
        noise=text.records(noise.reset_index()),
        sweep=_sweep(result),
    )


def _picture(draw: Callable[[Axes], Axes], width: float, height: float, is_map: bool = False) -> str:
    """An SVG as a data URL. Points are a raster inside it, so its size does not grow with their number."""
    with matplotlib.style.context(["default", _PLOT_STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure = Figure((width, height), layout="constrained")
        ax = draw(figure.add_subplot())
        if is_map:  # the two maps get the same frame, although only one has a colour bar
            figure.set_layout_engine("none")
            left, right, bottom, top = MAP_MARGINS
            ax.set_position((left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + top) / height))
        figure.savefig(svg := io.BytesIO(), format="svg", dpi=DOTS_PER_INCH, metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _maps(result: Result) -> dict[str, Any]:
    window, _ = thinning.map_window(result)
    across, up = window.high - window.low
    shape = 0.6 if result.projection.kind == "line" else up / across
    is_wide = shape < 0.45  # a world map, say
    width = FULL_WIDTH if is_wide else HALF_WIDTH
    height = float(np.clip((width - sum(MAP_MARGINS[:2])) * shape + sum(MAP_MARGINS[2:]), 2.5, 5.6))
    return {
        "is_wide": is_wide,
        "labels": _picture(partial(plots.plot_labels, result), width, height, is_map=True),
        "scores": _picture(partial(plots.plot_scores, result), width, height, is_map=True),
    }


def _clusters(result: Result, rows: Array) -> dict[str, Any]:
    listed = text.weakest_and_largest(result, CLUSTERS_LISTED)
    positions = np.append(NOISE, listed) if result.summary["n_noise"] else listed
    colours = map(to_hex, plots.cluster_colours(result, positions).tolist())
    means = result.cluster_arrays["mean_score"][positions]
    central = pd.Series(rows).groupby(result.part("cluster")[rows]).agg(list)
    exemplars = [central.get(position, []) for position in positions]
    n_plotted, judges_noise = min(len(listed), CLUSTERS_PLOTTED), result.summary["n_noise"] and len(listed)
    size = HALF_WIDTH if judges_noise else FULL_WIDTH, max(4.2, 1.2 + 0.21 * n_plotted)
    return {
        "plot": _picture(partial(plots.plot_clusters, result, most=CLUSTERS_PLOTTED), *size),
        "noise_plot": _picture(partial(plots.plot_noise, result), *size) if judges_noise else None,
        "n_plotted": n_plotted,
        "n_listed": len(listed),
        "rows": list(zip(text.cluster_rows(result, positions, 80), colours, means, exemplars, strict=True)),
    }


def _profiles(result: Result, profiles: pd.DataFrame) -> dict[str, Any]:
    positions = [*text.largest(result, CLUSTERS_PLOTTED), *[NOISE] * bool(result.summary["n_noise"])]
    names = profiles.columns.unique("column")
    figures = profiles.to_numpy().reshape(len(profiles), len(names), -1)[positions, :COLUMNS_LISTED]
    return {
        "names": names[:COLUMNS_LISTED].tolist(),
        "n_columns": len(names),
        "rows": list(zip(text.cluster_rows(result, positions, 80), figures.tolist(), strict=True)),
    }


def _layers(nesting: pd.DataFrame, candidates: pd.DataFrame) -> list[dict[Any, Any]]:
    """Per layer its candidate, and how it divides the largest clusters of the layer before. None if there is one."""
    layers = []
    for rank, clusters in nesting.groupby("rank", sort=False) if len(nesting) else ():
        within = np.average(clusters["share_in_parent"], weights=clusters["size"])
        parts = clusters[clusters["parent"] >= 0].sort_values("size", ascending=False).groupby("parent", sort=False)
        divided = {parent: own["cluster"].tolist() for parent, own in parts if len(own) > 1}
        layers.append(
            candidates.set_index("rank").loc[rank].to_dict() | {"rank": rank, "within": within, "divided": divided}
        )
    return layers if len(layers) > 1 else []


def _sweep(result: Result) -> dict[str, Any] | None:
    if not (table := result.table("candidates")):
        return None
    candidates = pd.DataFrame({name: values.tolist() for name, values in table.items()})
    alternatives = candidates[candidates["rank"] == candidates.get("similar_to", candidates["rank"])]
    drawings = {
        text.printable(algorithm): partial(sweep_plots.plot_sweep, candidates, algorithm)
        for algorithm in candidates.sort_values("rank")["algorithm"].unique()
    }
    if candidates["sse"].notna().any():
        drawings["k-means elbow"] = partial(sweep_plots.plot_elbow, candidates)
    return {
        "count": len(candidates),
        "measure": sweep_plots.measure_of(candidates),
        "layers": _layers(pd.DataFrame(dict(result.table("nesting"))), candidates),
        "verdict": result.tuning or {},
        "plots": {name: _picture(draw, HALF_WIDTH, 3.3) for name, draw in drawings.items()},
        "best": alternatives[alternatives["rank"] >= 1].nsmallest(CANDIDATES_LISTED, "rank").to_dict("records"),
    }
