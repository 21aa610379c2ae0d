import numpy as np
import pytest

from disco_dist import compare
from disco_dist.comparison import classic, dbcv
from tests.support.clustering import clumps


def found(points, labels, **options):
    return compare(points, {"given": labels}, "dbcv", **options)["dbcv"].iloc[0]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("dimensions", [2, 5, 24])
def test_dbcv_matches_hdbscan_across_blocks_and_tasks(dimensions, metric, monkeypatch):
    monkeypatch.setattr(dbcv, "MEMBERS_PER_TASK", 100)
    points, truth = clumps(300, dimensions)
    for labels in (truth, np.random.default_rng(0).integers(-1, 9, 300)):
        expected = pytest.importorskip("hdbscan").validity_index(
            points, labels, metric=metric.replace("manhattan", "cityblock")
        )
        assert found(points, labels, metric=metric, block_size=70) == pytest.approx(expected, abs=1e-6)


def test_dbcv_on_workers_with_duplicates_and_a_pair(client):
    points, labels = clumps(300)
    points[100:120], labels[100:120], labels[:2] = points[120:140], labels[120:140], 4
    assert found(points, labels, block_size=80, client=client) == pytest.approx(
        pytest.importorskip("hdbscan").validity_index(points, labels)
    )


def test_no_power_overflows():
    points, labels = clumps(120, 400)
    assert found(points * 1e-9, labels) == pytest.approx(found(points * 1e9, labels))
    assert found(points, labels) > 0.3


def test_a_single_point_counts_as_zero_and_a_heap_as_one():
    assert found([[0.0], [0], [0], [9]], [0, 0, 0, 1]) == 0.75
    assert np.isnan(found([[0.0], [9]], [0, 1]))


def test_dbcv_is_refused_past_the_limit_unless_allowed(monkeypatch):
    monkeypatch.setattr(classic, "QUADRATIC_LIMIT", 50)
    points, labels = clumps(100)
    with pytest.raises(ValueError, match=r"DBCV would measure.*leave dbcv out"):
        found(points, labels)
    assert found(points, labels, allow_quadratic=True) == pytest.approx(
        pytest.importorskip("hdbscan").validity_index(points, labels)
    )
