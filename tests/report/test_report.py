import numpy as np
import pandas as pd
import pytest

from disco_dist import tune
from disco_dist.api import build_tree
from disco_dist.inputs import read_labels
from disco_dist.report import page as page_module
from disco_dist.report.page import write_report
from disco_dist.report.terminal import of_result
from tests import oracle
from tests.support.groups import AWKWARD_LABELS, Page, awkwardly_named, groups, run

POINTS, LABELS = groups()
SCORES = oracle.samples(POINTS, LABELS)
SHOWN_LABELS = [label.replace("\x1b", r"\x1b") for label in AWKWARD_LABELS]

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


@pytest.fixture(autouse=True)
def coarse_pictures(monkeypatch):
    monkeypatch.setattr(page_module, "DOTS_PER_INCH", 40)


def test_the_report_needs_only_the_store_and_no_network(tmp_path):
    np.savez(data := tmp_path / "data.npz", points=POINTS, labels=LABELS)
    printed = run("score", data, "--label-column", "labels", "--out", tmp_path / "out.zarr").stdout
    data.unlink()
    assert run("report", tmp_path / "out.zarr").stdout == printed
    run("report", tmp_path / "out.zarr", "--html", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert [link.partition(";")[0] for link in page.links] == ["data:image/svg+xml"] * 4
    assert "://" not in page.source
    assert f"{SCORES.mean():+.4f}" in page.source
    worst = [(row[0], row[1]) for row in page.tables["noise"][1:]]
    assert [score for _, score in worst] == [f"{score:+.4f}" for score in np.sort(SCORES[LABELS < 0])[:20]]
    assert all(f"{SCORES[int(row)]:+.4f}" == score for row, score in worst)
    assert {row[0]: row[2] for row in page.tables["clusters"][1:]} == {
        "(noise)" if label == -1 else str(label): f"{SCORES[label == LABELS].mean():+.3f}" for label in set(LABELS)
    }


def test_labels_stay_text_in_the_page_the_plots_and_the_terminal(tmp_path):
    points, labels = awkwardly_named()
    result = build_tree(pd.DataFrame(points, columns=["$a_$", "<b>"])).score(labels)
    write_report(result, tmp_path / "report.html", title="<script>")
    page = Page(tmp_path / "report.html")
    assert not page.tags & {"script", "b"}
    assert {row[0] for row in page.tables["clusters"]} > set(SHOWN_LABELS)
    label_map, _, bands, _ = page.pictures
    assert {"$a_$", "<b>", *SHOWN_LABELS} < set(label_map)
    assert set(SHOWN_LABELS) < {text.split()[0] for text in bands}
    printed = of_result(result)
    assert all(label in printed for label in SHOWN_LABELS)
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("points", "labels", "finding"),
    [
        (POINTS[:, :1], [-1] * 300, "Every point is labelled as noise"),
        (np.ones((9, 4)), [0] * 9, "All points are in one cluster"),
        (np.full((1, 3), 1e9), [7], "All points are in one cluster"),
        (POINTS * [1e200, 0], [-1] + [0] * 299, "One cluster holds 99.7%"),
        (np.vstack([[np.nan, 0], POINTS + 1e9]), range(301), "1 row omitted"),
    ],
)
def test_degenerate_results_get_a_report_and_a_summary(points, labels, finding, tmp_path):
    result = build_tree(points, 1, nan_policy="omit").score(list(labels), out=tmp_path / "out")
    write_report(result, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert finding in page.source
    assert not [cell for table in page.tables.values() for row in table for cell in row if "nan" in cell.lower()]
    assert "nan" not in of_result(result)
    assert "<strong>DISCO" in result._repr_html_()


def test_the_summary_names_the_halves_the_weakest_cluster_and_the_noise_bar():
    printed = of_result(build_tree(POINTS).score(LABELS))
    stray = np.where(LABELS >= 0, oracle.parts(POINTS, LABELS)["core_distance"], 0).argmax()
    weakest = min((5, 15, 25), key=lambda label: SCORES[label == LABELS].mean())
    assert f"{SCORES[LABELS >= 0].mean():+.3f}" in printed
    assert f"{SCORES[LABELS < 0].mean():+.3f}" in printed
    assert f"Row {stray}, in cluster {LABELS[stray]}, " in printed
    assert printed.splitlines()[-4].split()[0] == str(weakest)


@pytest.mark.slow
def test_a_hundred_thousand_clusters_stay_short(tmp_path):
    result = build_tree(np.random.default_rng(0).random((200_000, 1))).score(np.arange(200_000) // 2)
    assert len(of_result(result).splitlines()) < 25
    assert len(result._repr_html_()) < 10_000
    write_report(result, tmp_path / "report.html")
    assert len(Page(tmp_path / "report.html").tables["clusters"]) == 1 + page_module.CLUSTERS_LISTED


def test_only_an_earlier_report_is_replaced_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "_picture", lambda *_, **__: "")
    store, page = tmp_path / "out", tmp_path / "report.html"
    build_tree(POINTS).score(LABELS, out=store)
    page.write_text("<!DOCTYPE html>\nmine")
    assert "--overwrite" in run("report", store, "--html", page, status=2).stderr
    assert page.read_text().endswith("mine")
    run("report", store, "--html", page, "--overwrite")
    run("report", store, "--html", page, "--title", "Second")
    assert "<h1>Second</h1>" in page.read_text(encoding="utf-8")
    run("report", store, "--html", store / "zarr.json", "--overwrite", status=2)
    run("report", tmp_path / "absent", "--html", page, status=2)


def test_candidates_add_a_plot_per_algorithm_and_an_elbow(tmp_path):
    text = np.dtypes.StringDType()
    candidates = {
        "algorithm": np.array(["dbscan"] * 4 + ["kmeans"] * 2, text),
        "parameter": np.array(["eps"] * 4 + ["n_clusters"] * 2, text),
        "value": np.array([0.01, 1, 0.01, 1, 2, 3]),
        "series": np.array(["$x_$", "$x_$", "leaf", "leaf", "", ""], text),
        "disco": np.linspace(0, 0.5, 6),
        "merit": np.array([0.1, 0.6, 0.2, 0.3, 0.4, 0.5]),
        "n_clusters": np.arange(6),
        "noise_share": np.zeros(6),
        "rank": np.array([6, 1, 5, 4, 3, 2]),
        "sse": np.array([np.nan] * 4 + [9, 4]),
    }
    tree = build_tree(POINTS)
    result = tree.result(tree.evaluate(read_labels(LABELS)), tmp_path / "out", tables={"candidates": candidates})
    write_report(result, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    dbscan, kmeans, elbow = map(set, page.pictures[4:])
    assert {"eps", "$x_$", "leaf", "winner"} < dbscan
    assert "winner" not in kmeans
    assert {"n_clusters", "sum of squared errors"} < elbow
    assert page.tables["candidates"][1][:4] == ["1", "dbscan", "eps = 1, $x_$", "+0.600"]


def test_the_report_of_a_search_says_when_there_is_no_structure(tmp_path):
    tuning = tune(
        np.random.default_rng(0).random((400, 2)), algorithms="hdbscan", min_cluster_size=9, out=tmp_path / "a"
    )
    run("report", tmp_path / "a", "--html", tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert "No candidate of the search shows any structure" in page.source
    assert {"eom", "leaf", "winner"} < set(page.pictures[-1])
    assert len(page.tables["candidates"]) == 1 + len(tuning.candidates)
