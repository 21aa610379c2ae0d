import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.cluster import DBSCAN, KMeans
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from disco_dist import api, scorer
from disco_dist.scorer import DiscoScorer, WholeData
from tests import oracle
from tests.support.groups import groups

POINTS, _ = groups()
EPS = [0.01, 0.4, 0.8, 50]


@pytest.fixture
def builds(monkeypatch):
    made = []

    def counting(*arguments, **options):
        made.append(api.build(*arguments, **options))
        return made[-1]

    monkeypatch.setattr(scorer, "build", counting)
    return made


def dbscan_score(points, eps, *options):
    return oracle.samples(points, DBSCAN(eps).fit_predict(points), *options).mean()


@pytest.mark.parametrize("use_fitted_labels", [False, True])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_a_search_without_y_scores_every_candidate_on_one_tree(form, use_fitted_labels, builds):
    scoring = DiscoScorer(7, metric="manhattan", use_fitted_labels=use_fitted_labels)
    search = GridSearchCV(DBSCAN(), {"eps": EPS}, scoring=scoring, cv=WholeData(), error_score="raise")
    found = clone(search).fit(form(POINTS)).cv_results_["mean_test_score"]
    assert found == pytest.approx([dbscan_score(POINTS, eps, 7, "manhattan") for eps in EPS])
    assert len(builds) == 1


def test_folds_of_equal_size_are_scored_with_their_own_labels(builds):
    search = GridSearchCV(DBSCAN(), {"eps": EPS}, scoring=DiscoScorer(), cv=KFold(2)).fit(POINTS)
    assert search.cv_results_["split0_test_score"] == pytest.approx([dbscan_score(POINTS[:150], eps) for eps in EPS])
    assert len(builds) == 2


@pytest.mark.parametrize("estimator", [KMeans(3, random_state=0), GaussianMixture(3, random_state=0)])
def test_held_out_rows_are_labelled_by_predict(estimator):
    labels = clone(estimator).fit(POINTS[150:]).predict(POINTS[:150])
    found = cross_val_score(estimator, POINTS, scoring=DiscoScorer(), cv=KFold(2))
    assert found[0] == pytest.approx(oracle.samples(POINTS[:150], labels).mean())


@pytest.mark.parametrize("use_fitted_labels", [False, True])
def test_a_pipeline_is_scored_on_its_input(use_fitted_labels):
    pipeline = make_pipeline(StandardScaler(), DBSCAN(0.25)).fit(POINTS)
    found = DiscoScorer(use_fitted_labels=use_fitted_labels)(pipeline, POINTS)
    assert found == pytest.approx(oracle.samples(POINTS, pipeline[-1].labels_).mean())


def test_copies_share_trees_but_carry_none_and_changed_points_get_their_own(builds):
    points, scoring = POINTS.copy(), DiscoScorer()
    first = scoring(DBSCAN(0.8), points)
    assert len(sent := pickle.dumps(scoring)) < 1000
    assert pickle.loads(sent)(DBSCAN(0.8), points.copy()) == first
    assert len(builds) == 1
    points[100] += 30
    assert scoring(DBSCAN(0.8), points) == pytest.approx(dbscan_score(points, 0.8))


def test_trees_are_kept_only_as_far_as_memory_allows(builds, monkeypatch):
    monkeypatch.setattr(scorer, "SCORERS_KEPT", 16)
    scoring, estimator = DiscoScorer(memory_limit="600MB"), KMeans(2, n_init=1, random_state=0).fit(POINTS)
    folds = np.random.default_rng(0).normal(size=(2, 150_000, 2))
    for fold in (0, 0, 1, 0):
        scoring(estimator, folds[fold])
    assert len(builds) == 3


def test_bad_options_are_refused_before_a_search_can_hide_them():
    with pytest.raises(ValueError, match="metric"):
        DiscoScorer(metric="taxi")
    with pytest.raises(TypeError, match="min_samples"):
        DiscoScorer(min_samples=3)
    with pytest.raises(ValueError, match="no labels_"):
        DiscoScorer(use_fitted_labels=True)(GaussianMixture().fit(POINTS), POINTS)
