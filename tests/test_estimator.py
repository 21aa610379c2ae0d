import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from disco_dist import tune
from disco_dist.estimator import DiscoClustering
from tests.support.clustering import clumps

POINTS, TRUTH = clumps(600)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks():
    results = check_estimator(DiscoClustering(algorithms=["hdbscan", "density_peaks"]), on_fail=None)
    assert len(results) > 40
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []


def test_it_survives_a_pipeline_cloning_and_pickling():
    pipeline = clone(make_pipeline(StandardScaler(), DiscoClustering(min_clusters=2))).fit(POINTS[:400])
    labels = pickle.loads(pickle.dumps(pipeline)).predict(POINTS[400:])
    clustered = TRUTH[400:] >= 0
    assert adjusted_rand_score(TRUTH[400:][clustered], labels[clustered]) > 0.9
    np.testing.assert_array_equal(labels, pipeline.predict(POINTS[400:]))


def test_its_attributes_are_those_of_tune():
    model = DiscoClustering([4, 8], standardize=True, options={"algorithms": "dbscan"}).fit(POINTS)
    tuning = tune(POINTS, [4, 8], standardize=True, algorithms="dbscan")
    np.testing.assert_array_equal(model.labels_, tuning.labels)
    assert (model.score_, model.summary_) == (tuning.score, tuning.summary)
    np.testing.assert_allclose(model.probabilities_, tuning.predict_with_strengths(POINTS).strengths)
