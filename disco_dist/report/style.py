"""What all the plots share: colours, axes, and text that stays text."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_rgba_array

from disco_dist.arrays import Array, Floats
from disco_dist.result import Result

INK, FAINT, NOISE_GREY = "#1f2933", "#7b8794", "#b3bac2"
# Red to blue, which colour-blind readers can tell apart, through a middle that shows on white.
SCORE_COLOURS = LinearSegmentedColormap.from_list("disco", ["#8e0b27", "#e4572e", "#e3cf8f", "#5aa5cf", "#1b4a8c"])
# Without this, Matplotlib reads what stands between dollar signs as a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_PAIRS = colormaps["tab20"](np.arange(20))
_PALETTE = np.delete(np.concatenate([_PAIRS[::2], _PAIRS[1::2]]), [7, 17], axis=0)  # grey is for noise


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (7, 5.5)) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # picks a backend, which writing a report must not do

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def cluster_colours(result: Result, clusters: Array) -> Floats:
    """The largest clusters get the most distinct colours. NOISE is grey."""
    sizes = result.cluster_arrays["size"][:-1]
    rank = np.empty(len(sizes), int)
    rank[np.argsort(-sizes, kind="stable")] = np.arange(len(sizes))
    colours = np.concatenate([_PALETTE, to_rgba_array(NOISE_GREY)])
    return np.asarray(colours[np.append(rank % len(_PALETTE), len(_PALETTE))[clusters.astype(int)]])


def dots(ax: Axes, positions: Floats, colours: Floats) -> None:
    """The more there are, the smaller. A raster even in vector output, which would otherwise grow with them."""
    area = np.clip(40_000 / max(len(positions), 1), 1.2, 24)
    ax.scatter(positions[:, 0], positions[:, 1], area, colours, linewidths=0, rasterized=True)


def score_colours(scores: Array) -> Floats:
    return np.asarray(SCORE_COLOURS((scores + 1) / 2))


def say(ax: Axes, message: str) -> Axes:
    """In place of a plot that has nothing to show."""
    ax.text(0.5, 0.5, message, ha="center", va="center", color=FAINT, transform=ax.transAxes)
    ax.set_axis_off()
    return ax
