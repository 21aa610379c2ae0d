import importlib.util
import sys

import pytest

from benchmarks import features, scaling, speed
from disco_dist.workloads import blobs
from tests import oracle

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")]


@pytest.mark.parametrize(
    ("race", "peer"),
    [
        ("blocks-2d", "distributed"),
        ("exact-2d", "quitefastmst"),
    ],
)
def test_speed_runs(race, peer):
    if importlib.util.find_spec(peer) is None:
        pytest.skip(f"{peer} is not installed")
    assert speed.main([race, "--scale", "0.002", "--repeats", "1"])[race] > 0


def test_the_brute_force_peer_finds_thirty_neighbours():
    assert speed.brute_force_neighbours(*speed.islands(0.0005), None)()[0].shape == (500, 30)


def test_scaling_runs():
    (row,) = scaling.main(["--sizes", "500", "--block-size", "300"])
    assert row["score"] == pytest.approx(oracle.samples(*blobs(500, 2)).mean())
    assert row["blocks"] == 2
    assert row["coordinator_share"] == 1


def test_features_runs(capsys):
    features.main(["h5ad", "sparse", "--points", "300"])
    assert [line.split(" | ")[:2] for line in capsys.readouterr().out.splitlines()[3:]] == [
        ["| h5ad", "300"],
        ["| sparse", "30"],
    ]
