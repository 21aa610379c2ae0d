import numpy as np
import pytest
from matplotlib.figure import Figure

from disco_dist.api import build_tree
from disco_dist.report import plots, thinning
from disco_dist.storage import result_store
from tests import oracle
from tests.support.groups import groups

POINTS, LABELS = groups()
EXPECTED = oracle.parts(POINTS, LABELS)


def drawn(plot, result, **options):
    ax = Figure().add_subplot()
    assert plot(result, ax, **options) is ax
    return ax


def dots(ax, layer=0):
    return np.asarray(ax.collections[layer].get_offsets())


def test_the_score_map_shows_the_worst_point_of_each_cell_on_top(monkeypatch):
    monkeypatch.setattr(thinning, "GRID", 4)
    monkeypatch.setattr(result_store, "CHUNK_ROWS", 64)
    ax = drawn(plots.plot_scores, build_tree(POINTS).score(LABELS), circled=1)
    cells = np.minimum((POINTS - POINTS.min(axis=0)) / np.ptp(POINTS, axis=0) * 4, 3).astype(int) @ [1, 4]
    ascending = np.argsort(EXPECTED["scores"])
    worst_per_cell = ascending[np.sort(np.unique(cells[ascending], return_index=True)[1])]
    rows = np.linalg.norm(dots(ax)[::-1, None] - POINTS, axis=2).argmin(axis=1)
    np.testing.assert_allclose(EXPECTED["scores"][rows], EXPECTED["scores"][worst_per_cell], atol=1e-12)
    np.testing.assert_allclose(dots(ax, 1), POINTS[ascending[:1]], atol=1e-5)


def test_the_label_map_gives_each_cluster_a_colour_and_a_name():
    ax = drawn(plots.plot_labels, build_tree(POINTS).score(LABELS))
    rows = np.linalg.norm(dots(ax)[:, None] - POINTS, axis=2).argmin(axis=1)
    colours = list(map(tuple, ax.collections[0].get_facecolors()))
    assert len(set(zip(LABELS[rows], colours, strict=True))) == len(set(colours)) == 4
    for text in ax.texts:
        assert text.get_text() == str(LABELS[np.linalg.norm(POINTS - text.get_position(), axis=1).argmin()])
    assert len(ax.texts) == 3


def test_a_remote_point_is_drawn_at_the_edge():
    ax = drawn(plots.plot_scores, build_tree(np.vstack([POINTS, [1e12, 0]])).score(np.append(LABELS, 5)))
    assert POINTS[:, 0].max() < dots(ax)[:, 0].max() < 50
    assert "edge" in ax.get_xlabel()


def test_each_band_has_the_area_of_its_clusters_mean():
    ax = drawn(plots.plot_clusters, build_tree(POINTS).score(LABELS))
    means = {label: EXPECTED["scores"][label == LABELS].mean() for label in (5, 15, 25)}
    order = [*sorted(means, key=means.get), -1]
    assert [tick.get_text().split()[0] for tick in ax.get_yticklabels()] == [*map(str, order[:-1]), "(noise)"]
    for label, band in zip(order, ax.patches, strict=True):
        scores, edges, _ = band.get_data()
        mean = np.average(scores, weights=np.diff(edges))
        assert mean == pytest.approx(EXPECTED["scores"][label == LABELS].mean(), abs=1e-3)


def test_of_many_clusters_the_weakest_and_the_largest_are_shown():
    points, labels = groups(clusters=30)
    result = build_tree(points).score(labels)
    shown = [tick.get_text().split()[0] for tick in drawn(plots.plot_clusters, result, most=6).get_yticklabels()]
    clusters = result.clusters.iloc[:-1]
    assert len(shown) == 7
    assert {str(clusters["mean_score"].idxmin()), str(clusters["size"].idxmax())} < set(shown)


def test_the_noise_plot_is_sparse_against_far():
    found = dots(drawn(plots.plot_noise, build_tree(POINTS).score(LABELS)))
    expected = np.column_stack([EXPECTED["sparse"], EXPECTED["far"]])[LABELS == -1]
    apart = np.abs(found[:, None] - expected).max(axis=2)
    assert apart.min(axis=1).max() < 1e-12
    assert apart.min(axis=0).max() <= 2 / thinning.GRID


@pytest.mark.parametrize(("label", "message"), [(0, "No point"), (-1, "Every point")])
def test_the_noise_plot_says_why_it_is_empty(label, message):
    (text,) = drawn(plots.plot_noise, build_tree(POINTS).score(np.full(300, label))).texts
    assert text.get_text().startswith(message)


def test_without_axes_a_plot_makes_its_own_figure():
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    ax = plots.plot_clusters(build_tree(POINTS).score(LABELS))
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)
