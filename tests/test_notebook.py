"""What a user sees in a notebook."""

import pydoc
import re
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import disco_dist
from disco_dist.report import plots, sweep_plots
from disco_dist.workloads import blobs
from tests.support.scoring import invoke

POINTS, LABELS = blobs(1500, 2, clusters=4)


@pytest.fixture(scope="module")
def tuning():
    return disco_dist.tune(POINTS)


@pytest.fixture(autouse=True)
def figures():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def test_printing_gives_what_the_commands_print(tuning, tmp_path):
    np.savez(file := tmp_path / "data.npz", points=POINTS, labels=LABELS)
    assert invoke("score", file, file).stdout == f"{disco_dist.build_tree(POINTS).score(LABELS)}\n"
    assert invoke("tune", file).stdout == f"{tuning}\n"


def test_a_tuning_displays_its_table(tuning):
    assert f"{tuning.candidates['support'][0]:.3f}</td>" in tuning._repr_html_()


def test_a_result_draws_both_maps(tuning):
    for ax in tuning.result.plot():
        assert len(ax.collections[0].get_offsets()) > 500


def test_the_star_is_on_the_curve_that_chose_the_winner(tuning):
    (star,) = [line for line in tuning.plot()[1].lines if line.get_label() == "winner"]
    assert star.get_xydata().tolist() == [tuning.candidates.loc[0, ["value", "support"]].tolist()]


@pytest.mark.parametrize("algorithm", ["dbscan", "hdbscan"])
def test_a_logarithmic_axis_spans_only_the_values_tried(algorithm, tuning):
    ax = sweep_plots.plot_sweep(tuning.candidates, algorithm)
    least = tuning.candidates.query("algorithm == @algorithm")["value"].min()
    assert ax.get_xscale() == "symlog"
    assert 0 < ax.get_xlim()[0] < least


def test_legends_are_in_numeric_order(tuning):
    legend = sweep_plots.plot_sweep(tuning.candidates, "density_peaks").get_legend()
    counts = [int(found) for entry in legend.get_texts() for found in re.findall(r"\d+", entry.get_text())]
    assert counts == [5, 10, 20, 40, 80, 160]


@pytest.mark.parametrize("stretch", [(1, 1), (1, 0.05), (0.05, 1)])
def test_the_names_on_a_map_do_not_hide_each_other(stretch):
    points, labels = blobs(3000, 2, clusters=30, seed=1)
    points[labels >= 0] /= 2
    names = np.array([*(f"cluster number {number}" for number in range(30)), "noise"])[labels]
    ax = plots.plot_labels(disco_dist.build_tree(points * stretch).score(names))
    ax.figure.canvas.draw()
    boxes = [name.get_bbox_patch().get_window_extent() for name in ax.texts]
    assert len(boxes) >= 2
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize("name", sorted(set(disco_dist.__all__) - {"__version__"}))
def test_help_shows_no_internal_types(name):
    shown = pydoc.render_doc(getattr(disco_dist, name), renderer=pydoc.plaintext).partition("\n")[2]
    assert re.findall(r"(?:: |-> |\[)'?(?:disco_dist|numpy)\.[\w.]+", shown) == []
