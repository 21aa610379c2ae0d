"""The search that `method="auto"` chooses."""

import numpy as np
import pytest

from disco_dist.api import plan_tree
from disco_dist.options import with_defaults
from disco_dist.reading import Input
from tests.support.plans import plan_for


@pytest.mark.parametrize(
    ("rows", "columns", "metric", "method"),
    [
        (10**8, 3, "euclidean", "exact"),
        (70_000, 784, "euclidean", "exact"),
        (70_000, 784, "manhattan", "approximate"),
        (10**6, 64, "euclidean", "approximate"),
    ],
)
def test_auto_is_exact_where_affordable(rows, columns, metric, method):
    assert plan_for((rows, columns), metric=metric).search.method == method


@pytest.mark.parametrize(
    ("rank", "columns", "rows", "description"),
    [
        (9, 9, 300_000, "matrix products"),
        (3, 9, 300_000, "k-d trees"),
        (3, 14, 10**6, "k-d trees"),
        (14, 14, 10**6, "approximate"),
    ],
)
def test_between_8_and_16_columns_the_data_chooses_the_search(rank, columns, rows, description):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(rows, rank)) @ np.linalg.qr(rng.normal(size=(columns, rank)))[0].T
    points[::1000] = np.nan
    assert description in plan_tree(Input(points), with_defaults({})).search.description
