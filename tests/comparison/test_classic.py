import numpy as np
import pytest
from sklearn.metrics import calinski_harabasz_score, silhouette_samples

from disco_dist import compare
from disco_dist.api import build_tree
from disco_dist.comparison import classic, dispersion, pairwise
from tests import oracle
from tests.support.cases import KINDS, SHARED, awkward_points, needs_shared
from tests.support.groups import groups

CLASSIC = ["silhouette", "calinski_harabasz", "dunn"]


def silhouettes_and_dunn(points, labels, metric="euclidean"):
    points, labels = points[labels != -1], labels[labels != -1]
    distances, same = oracle.distances(points, metric), labels[:, None] == labels
    return silhouette_samples(distances, labels, metric="precomputed"), distances[~same].min() / distances[same].max()


def assert_classic(row, points, labels):
    silhouettes, dunn = silhouettes_and_dunn(points, labels)
    # Moved back exactly, since scikit-learn's own sums lose digits far from the origin.
    near = points[labels != -1].astype(float) - (1e9 if points.min() > 1e8 else 0)
    expected = [silhouettes.mean(), calinski_harabasz_score(near, labels[labels != -1]), dunn]
    np.testing.assert_allclose(row[CLASSIC].to_numpy(float), expected, rtol=1e-9)


@pytest.mark.parametrize("dimensions", [1, 3, 18])
@pytest.mark.parametrize("kind", KINDS)
def test_indices_match_scikit_learn_across_blocks(kind, dimensions):
    rng = np.random.default_rng(dimensions)
    points = awkward_points(rng, kind, 300, dimensions)
    along = np.argsort(np.argsort(points[:, 0])) // 70
    labellings = {"few": np.where(rng.random(300) < 0.2, -1, along), "with singletons": rng.integers(-1, 150, 300)}
    found = compare(points, labellings, CLASSIC, block_size=70)
    for name, labels in labellings.items():
        assert_classic(found.loc[name], points, labels)


@pytest.mark.parametrize("metric", ["manhattan", "cosine", "haversine", "geographic"])
def test_indices_follow_the_metric_of_the_tree(metric):
    points, labels = groups()
    points *= {"haversine": 0.1, "geographic": 7}.get(metric, 1)
    row = compare(build_tree(points, metric=metric, block_size=80), labels, CLASSIC).iloc[0]
    silhouettes, dunn = silhouettes_and_dunn(points, labels, metric)
    np.testing.assert_allclose([row["silhouette"], row["dunn"]], [silhouettes.mean(), dunn], rtol=1e-7)
    if metric == "manhattan":
        assert np.isnan(row["calinski_harabasz"])
        assert "Manhattan" in row["notes"]
        return
    latitude, longitude = (np.radians(points) if metric == "geographic" else points).T
    on_globe = [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    unit = points / np.hypot(*points.T)[:, None] if metric == "cosine" else np.column_stack(on_globe)
    assert row["calinski_harabasz"] == pytest.approx(calinski_harabasz_score(unit[labels >= 0], labels[labels >= 0]))
    assert "unit vectors" in row["notes"]


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_indices_do_not_depend_on_the_scale(scale):
    points, labels = groups()
    assert_classic(compare(points * scale, labels, CLASSIC).iloc[0], points, labels)


def test_tight_clusters_far_apart_keep_their_digits():
    offsets = np.random.default_rng(0).integers(0, 64, 200) / 2**20
    labels = np.arange(200) % 2
    found = compare((offsets + 1e9 * labels)[:, None], labels, "calinski_harabasz", block_size=30)
    within = 100 * (offsets[::2].var() + offsets[1::2].var())
    between = 50 * (1e9 + offsets[1::2].mean() - offsets[::2].mean()) ** 2
    assert found["calinski_harabasz"].item() == pytest.approx(between / within * 198, rel=1e-10)


def test_little_memory_changes_nothing(monkeypatch):
    monkeypatch.setattr(dispersion, "ROUND_BYTES", 1000)
    monkeypatch.setattr(pairwise, "TASK_BYTES", 4000)
    monkeypatch.setattr(pairwise, "VALUES_PER_CALL", 30)
    monkeypatch.setattr(pairwise, "TILE", 4)
    points, labels = groups(clusters=40)
    labels[points[:, 0] < np.median(points[:, 0])] = -1  # whole blocks of noise
    assert_classic(compare(points, labels, CLASSIC, block_size=40).iloc[0], points, labels)


@pytest.mark.parametrize("indices", [CLASSIC, ["disco", *CLASSIC]])
def test_workers_agree_and_leave_nothing_behind(indices, client, tmp_path):
    points, labels = groups()
    found = compare(points, labels, indices, client=client, block_size=80, scratch=tmp_path)
    assert_classic(found.iloc[0], points, labels)
    assert not list(tmp_path.iterdir())


def test_a_stored_tree_is_only_read(client, tmp_path):
    points, labels = groups()
    tree = build_tree(points, store=tmp_path, block_size=80)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert_classic(compare(tree, labels, CLASSIC, client=client).iloc[0], points, labels)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


@pytest.mark.parametrize(
    ("labels", "undefined", "reason"),
    [
        ([-1] * 6, CLASSIC, "fewer than two clusters"),
        ([0, 0, 0, -1, -1, -1], CLASSIC, "fewer than two clusters"),
        ([0, 1, 2, 3, -1, -1], CLASSIC, "every cluster is a single point"),
        ([0, 0, 0, 1, 1, 1], CLASSIC[1:], "no cluster has any extent"),
    ],
)
def test_an_undefined_value_is_nan_with_its_reason(labels, undefined, reason):
    row = compare([[0.1, 0.7]] * 3 + [[0.3, 0.9]] * 3, labels, CLASSIC).iloc[0]
    assert [index for index in CLASSIC if np.isnan(row[index])] == undefined
    assert reason in row["notes"]


def test_the_table_says_that_noise_is_left_out():
    points, labels = groups()
    notes = compare(points, {"noisy": labels, "clean": labels + 1}, ["disco", "dunn"])["notes"]
    assert notes.to_dict() == {"noisy": f"dunn: {(labels == -1).sum()} noise points left out", "clean": ""}


def test_past_the_limit_silhouette_is_estimated_with_its_error(monkeypatch):
    monkeypatch.setattr(classic, "QUADRATIC_LIMIT", 500)
    points, labels = groups(1200)
    silhouettes, _ = silhouettes_and_dunn(points, labels)
    rows = [
        compare(points, labels, "silhouette", sample_size=300, block_size=400, random_state=seed).iloc[0]
        for seed in range(8)
    ]
    true_error = np.sqrt(silhouettes.var() / 300 * (1 - 300 / len(silhouettes)))
    for row in rows:
        assert 0 < abs(row["silhouette"] - silhouettes.mean()) < 4 * true_error
        assert row["silhouette_se"] == pytest.approx(true_error, rel=0.25)
        assert "estimated from 300" in row["notes"]
    assert len({row["silhouette"] for row in rows}) == len(rows)


def test_past_the_limit_dunn_asks_before_any_work(monkeypatch, caplog):
    monkeypatch.setattr(classic, "QUADRATIC_LIMIT", 100)
    points, labels = groups()
    with caplog.at_level("INFO", "disco_dist"), pytest.raises(ValueError, match="--allow-quadratic"):
        compare(points, labels, ["disco", "dunn"])
    assert not caplog.records
    row = compare(points, labels, CLASSIC, allow_quadratic=True, sample_size=10).iloc[0]
    assert_classic(row, points, labels)
    assert row["silhouette_se"] == 0


@needs_shared
def test_on_three_spirals_silhouette_prefers_kmeans_and_disco_the_truth():
    data = np.load(SHARED / "3-spiral.npz")
    labellings = {name: data[f"labels_{name}"] for name in ("kmeans", "truth")}
    found = compare(data["points"], labellings, ["disco", "silhouette"], block_size=100)
    assert found["silhouette"].round(2).to_dict() == {"truth": 0.00, "kmeans": 0.36}
    assert found["disco"].round(2).to_dict() == {"truth": 0.59, "kmeans": 0.00}


def test_on_two_rings_silhouette_prefers_halves_and_disco_the_rings():
    angle, ring = np.linspace(0, 2 * np.pi, 400), np.arange(400) % 2
    points = np.column_stack([np.cos(angle), np.sin(angle)]) * (2 + ring[:, None])
    found = compare(points, {"halves": points[:, 0] > 0, "rings": ring}, ["silhouette", "disco"])
    assert (found["silhouette"].idxmax(), found["disco"].idxmax(), found.index[0]) == ("halves", "rings", "rings")


@pytest.mark.parametrize("far", [30, 1e6, 1e25])
def test_an_estimate_from_float32_products_loses_no_digits_that_matter(far, monkeypatch):
    monkeypatch.setattr(classic, "QUADRATIC_LIMIT", 1)
    labels = np.arange(200) % 3
    points = np.random.default_rng(0).normal(size=(200, 24)) + np.array([0, 1, far])[labels, None] * (
        1 + labels[:, None] // 2 * (np.arange(200) % 7)[:, None] / 7
    )
    estimate = compare(points, labels, "silhouette", sample_size=199)["silhouette"].iloc[0]
    each = silhouettes_and_dunn(points, labels)[0]
    assert np.abs((each.sum() - each) / 199 - estimate).min() < 1e-6
