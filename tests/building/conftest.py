import numpy as np
import pytest

from disco_dist.kernels.edges import take
from disco_dist.search.products import bounded_edges
from disco_dist.workloads import islands
from tests import oracle


@pytest.fixture(scope="session")
def noisy_islands():
    points, labels = islands(2400, 32, clusters=12)
    return points, labels, oracle.samples(points, labels)


@pytest.fixture
def no_outside_search(monkeypatch):
    """The usual shortcut: trust the k-NN graph, and only bridge what it leaves disconnected."""
    scout = bounded_edges.search_by_bounds

    def bridge(search, round_, *rest):
        found, component = scout(search, round_, *rest), round_.components(0)
        stranded = np.isinf(round_.limits()) | (search.blocks.settings.method == "exact")
        return take(found, stranded[component[found.source]] | stranded[component[found.target]])

    monkeypatch.setattr(bounded_edges, "search_by_bounds", bridge)
