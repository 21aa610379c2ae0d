import numpy as np

from benchmarks import accuracy, methods


def test_the_accuracy_benchmark_runs():
    assert len(accuracy.main(["islands", "--scale", "0.02", "--leaves"])) == 2


def test_the_methods_benchmark_runs():
    assert np.shape(methods.main(["300x20"])) == (1, 2)
