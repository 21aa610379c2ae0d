"""The plots of a result. Each takes it and optionally a Matplotlib `ax`, and returns the axes that it drew on."""

from typing import Any, cast

import numpy as np
from matplotlib import colormaps, rcParams
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba_array
from matplotlib.transforms import Affine2DBase, ScaledTranslation, blended_transform_factory
from rich.cells import cell_len

from disco_dist.arrays import Array, Floats
from disco_dist.kernels.codes import NOISE
from disco_dist.lazy import pyplot  # it picks a backend, which writing a report must not do
from disco_dist.options import whole_number
from disco_dist.report import text, thinning
from disco_dist.report.shown import Shown
from disco_dist.report.thinning import Window, thinned

INK, FAINT, NOISE_GREY = "#1f2933", "#7b8794", "#b3bac2"
# Red to blue, which colour-blind readers can tell apart, through a middle that shows on white.
_RED_TO_BLUE = ["#8e0b27", "#e4572e", "#e3cf8f", "#5aa5cf", "#1b4a8c"]
SCORE_COLOURS = ScalarMappable(Normalize(-1, 1), LinearSegmentedColormap.from_list("disco", _RED_TO_BLUE))
# The dark colours of tab20 and then the light ones, without its greys.
PALETTE = colormaps["tab20"](np.delete(np.r_[0:20:2, 1:20:2], [7, 17]))
# Without this, Matplotlib reads what stands between dollar signs as a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
NAMES_ON_MAP = 16
SIDES = np.array([[0, 1], [0, -1], [1, 0], [-1, 0], [1, 1], [-1, 1], [1, -1], [-1, -1]])
LETTER_WIDTH, LETTER_HEIGHT = 0.7, 1.5  # with room for a box, in the size of the font
FRAME_SHARE = 0.85  # that is left after the margins and a later layout
TICKS = (-1, -0.5, 0, 0.5, 1)
BAND = 0.86  # of the height that a cluster has in `plot_clusters`


def side_by_side() -> Any:
    return pyplot.subplots(1, 2, figsize=(12, 5), layout="constrained", gridspec_kw={"wspace": 0.05})[1]


def plot_labels(result: Shown, ax: Axes | None = None) -> Axes:
    """A map of the points, coloured by cluster, with noise in grey and the largest clusters named."""
    ax, window = _map_axes(result, ax)
    rng = np.random.default_rng(0)
    # Clusters cover noise. Among them chance decides, so that clusters that overlap look mixed.
    positions, clusters = thinned(
        result, "cluster", window, result.projection.__getitem__, lambda own: -rng.random(len(own)) - (own == NOISE)
    )
    _scatter(ax, positions, cluster_colours(result, clusters))
    _name_clusters(result, ax, positions, clusters, window)
    return ax


def _name_clusters(result: Shown, ax: Axes, drawn: Floats, clusters: Array, window: Window) -> None:
    box = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": FAINT, "linewidth": 0.4}
    # The window in letters. With equal scales on both axes, it fills the frame only one way.
    pixels = np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size)
    scale = pixels * 72 / ax.figure.dpi / rcParams["font.size"] * FRAME_SHARE / (window.high - window.low)
    scale = scale if ax.get_aspect() == "auto" else scale.min()
    taken: list[tuple[Floats, Floats]] = []
    for cluster in text.largest(result, NAMES_ON_MAP):
        if not len(places := drawn[clusters == cluster] * scale):
            continue
        name = text.printable(result.cluster_arrays["label"][cluster], 16)
        size = np.array([LETTER_WIDTH * (cell_len(name) + 1), LETTER_HEIGHT])
        if np.ptp(places, axis=0).max() < 2 * LETTER_HEIGHT:  # a name would hide it, so it goes beside it
            places = places.mean(axis=0) + SIDES * (np.ptp(places, axis=0) + size) / 2
        else:  # on the cluster itself, since the middle of a ring is not
            places = places[np.argsort(np.abs(places - np.median(places, axis=0)).sum(axis=1))]
        for other, other_size in taken:
            places = places[(np.abs(places - other) >= (size + other_size) / 2).any(axis=1)]
        if len(places):
            taken.append((places[0], size))
            x, y = places[0] / scale
            ax.text(x, y, name, ha="center", va="center", bbox=box, in_layout=False, **LITERAL)


def plot_scores(result: Shown, ax: Axes | None = None, *, circled: int = 10) -> Axes:
    """A map of the points, coloured by score. Of points that overlap, the worst shows.

    The `circled` worst points get a ring, if they are below zero. A diamond marks the point that sets the noise bar.
    """
    ax, window = _map_axes(result, ax)
    positions, scores = thinned(result, "scores", window, result.projection.__getitem__)
    _scatter(ax, positions, SCORE_COLOURS.to_rgba(scores))
    worst = result.worst_rows(circled)
    x, y = np.clip(result.projection[worst[result.part("scores")[worst] < 0]], *window).T
    ax.scatter(x, y, s=70, facecolors="none", edgecolors=INK, linewidths=0.9)
    if result.summary["n_noise"] and (bar := result.summary["noise_bar"]):
        x, y = np.clip(result.projection[np.array([bar["row"]])], *window).T
        ax.scatter(x, y, s=60, marker="D", facecolors="none", edgecolors=INK, linewidths=1.3)
    # An inset takes no space from the map. Its width is in inches, whatever the map's own.
    beside = ax.figure.dpi_scale_trans + ScaledTranslation(1, 0, cast(Affine2DBase, ax.transAxes))
    bar_axes = ax.inset_axes((0.1, 0, 0.12, 1), transform=blended_transform_factory(beside, ax.transAxes))
    ax.figure.colorbar(ScalarMappable(Normalize(-1, 1), SCORE_COLOURS.cmap), cax=bar_axes, ticks=TICKS, label="score")
    return ax


def plot_clusters(result: Shown, ax: Axes | None = None, *, most: int = 20) -> Axes:
    """A silhouette-style plot: a band per cluster, in which its points' scores are sorted, and one for noise.

    With more than `most` clusters, it shows the weakest and the largest.
    """
    shown = text.weakest_and_largest(result, whole_number("most", most, 1, 10_000))
    shown = np.append(shown, NOISE) if result.summary["n_noise"] else shown
    ax = axes_or_new(ax, (7, 1.5 + 0.25 * len(shown)))
    table, colours = result.cluster_arrays, cluster_colours(result, shown)
    scores = np.linspace(-1, 1, 2 * thinning.SCORE_BINS + 1)[1::2]
    for band, counts in enumerate(thinning.score_histograms(result, shown)):
        filled = np.flatnonzero(counts)[::-1]
        edges = band + BAND * (np.append(0, np.cumsum(counts[filled])) / counts.sum() - 0.5)
        ax.stairs(scores[filled], edges, orientation="horizontal", fill=True, color=colours[band], linewidth=0)
    ax.plot(table["mean_score"][shown], range(len(shown)), "o", color=INK, markersize=3.5, label="mean")
    ax.axvline(0, color=FAINT, linewidth=0.8)
    ax.axvline(
        result.summary["score"], color=INK, linestyle="--", linewidth=1, label=f"DISCO {result.summary['score']:.3f}"
    )
    names = [f"{row['Cluster']}  \N{MIDDLE DOT}  {row['Size']}" for row in text.cluster_rows(result, shown, 20)]
    ax.set_yticks(range(len(shown)), names, **LITERAL)
    ax.tick_params(axis="y", length=0)
    ax.use_sticky_edges = False
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel="score", ylabel="cluster \N{MIDDLE DOT} size")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, borderaxespad=0)
    return ax


def plot_noise(result: Shown, ax: Axes | None = None) -> Axes:
    """Sparse against far for the noise points. Their score is sparse, and far is never below it."""
    ax = axes_or_new(ax)
    if not (result.summary["n_noise"] and result.summary["n_clusters"]):
        all_noise = "Every point is noise, so there is no cluster to judge it by."
        message = all_noise if result.summary["n_noise"] else "No point is labelled as noise."
        ax.text(0.5, 0.5, message, ha="center", va="center", color=FAINT, transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    parts, window = (result.part("sparse"), result.part("far")), Window(np.full(2, -1.0), np.full(2, 1.0))
    positions, scores = thinned(result, "sparse", window, lambda rows: np.column_stack([part[rows] for part in parts]))
    ax.fill([-1, 1, 1], [-1, 1, -1], color="#f3f5f7", linewidth=0, zorder=0)
    ax.plot([-1, 1], [0, 0], [0, 0], [-1, 1], color=FAINT, linewidth=0.8, zorder=0.5)
    _scatter(ax, positions, SCORE_COLOURS.to_rgba(scores))
    regions = {
        (-0.5, 1.09): "dense and apart: a missed cluster?",
        (0.5, 1.09): "sparse and apart: true noise",
        (-0.5, -1.09): "dense and attached: in a cluster?",
    }
    for (x, y), meaning in regions.items():
        ax.text(x, y, meaning, ha="center", va="center", size="small", color=INK)
    ax.set(xlim=(-1.04, 1.04), ylim=(-1.18, 1.18), xticks=TICKS, yticks=TICKS, xlabel="sparse", ylabel="far")
    return ax


def _map_axes(result: Shown, ax: Axes | None) -> tuple[Axes, Window]:
    projection = result.projection
    window, is_cropped = thinning.map_window(result)
    ax = axes_or_new(ax)
    ax.update_datalim(np.array(window))
    ax.margins(0.03)
    if projection.kind != "line":
        ax.set_aspect("equal", adjustable="datalim")
    cropped = "\n(remote points are drawn at the edge)" * is_cropped
    ax.set_xlabel(text.printable(projection.axes[0], 60) + cropped, **LITERAL)
    ax.set_ylabel(text.printable(projection.axes[1], 60), **LITERAL)
    return ax, window


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (7, 5.5)) -> Axes:
    if ax is None:
        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def cluster_colours(result: Shown, clusters: Array) -> Floats:
    """A colour for each of these clusters. The largest get the most distinct ones, and NOISE is grey."""
    colours = to_rgba_array(NOISE_GREY).repeat((count := result.summary["n_clusters"]) + 1, axis=0)
    colours[text.largest(result, count)] = np.resize(PALETTE, (count, 4))
    return np.asarray(colours[clusters.astype(int)])


def _scatter(ax: Axes, positions: Floats, colours: Any) -> None:
    """Draw points, the smaller the more there are. They are a raster, or vector output would grow with them."""
    area = np.clip(40_000 / max(len(positions), 1), 1.2, 24)
    ax.scatter(positions[:, 0], positions[:, 1], area, colours, linewidths=0, rasterized=True)
