from functools import partial

import numpy as np
import pytest
from distributed import Client
from scipy.spatial.distance import cdist

from disco_dist import assign_noise, build_tree, disco_samples, mdcut, open_tree, predict, tune, workloads
from disco_dist.errors import InputError, RunError
from disco_dist.search.products.kernels import cell_index
from tests import oracle
from tests.support.cases import KINDS, awkward_points, random_case

torch = pytest.importorskip("torch")

from disco_dist.search.gpu import screening, tensor_search  # noqa: E402
from disco_dist.search.gpu.device import LEAST_ROOM, run_on  # noqa: E402

pytestmark = pytest.mark.gpu


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9)


@pytest.fixture
def screens(monkeypatch):
    """The types of the products that choose pairs."""
    types, largest = [], screening.largest
    monkeypatch.setattr(tensor_search, "largest", lambda own, count: types.append(own.dtype) or largest(own, count))
    return types


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(cell_index, "CELL_SIZE", 40)
    monkeypatch.setattr(tensor_search, "MOST_QUERIES", 170)


@pytest.mark.parametrize("seed", range(80))
def test_every_part_matches_the_oracle(seed, device, screens):
    points, labels, options = random_case(seed, dimensions=(11, 25, 40, 130))
    if points.dtype == np.float64:
        points = points * [1, 1e-120, 1e120][seed % 3]
    expected = oracle.parts(points, labels, options["min_points"])
    result = build_tree(points, device=device, **options).score(labels)
    assert_same(result.samples, expected["scores"])
    for name in ("core_distance", "a", "b"):
        np.testing.assert_allclose(result.part(name), expected[name], rtol=1e-10)
    assert torch.float16 in screens


@pytest.mark.parametrize("block_size", [1000, 400])
@pytest.mark.parametrize("kind", KINDS)
def test_many_cells_and_tiles(kind, block_size, device, small_tiles):
    rng = np.random.default_rng(1)
    points, labels = awkward_points(rng, kind, 1000, 17), rng.integers(-1, 30, 1000)
    assert_same(disco_samples(points, labels, block_size=block_size, device=device), oracle.samples(points, labels))


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_metrics_on_the_sphere(metric, device):
    points, labels = workloads.islands(600, 48, 5)
    assert_same(disco_samples(points, labels, metric=metric, device=device), oracle.samples(points, labels, 5, metric))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
@pytest.mark.parametrize("dimensions", [11, 384, 3000])
@pytest.mark.parametrize("kind", [*KINDS, "one sign"])
def test_no_bound_exceeds_its_distance(kind, dimensions, dtype, device):
    rng = np.random.default_rng(0)
    # Where all terms of a sum are alike, so are their rounding errors.
    alike = rng.uniform(-1, 1, (100, 1)) * np.ones(dimensions)
    points = alike if kind == "one sign" else awkward_points(rng, kind, 100, dimensions)
    tensor, squares = torch.tensor(points, device=device), cdist(points, points, "sqeuclidean")
    screen = screening.Screen.of(tensor, tensor, dtype)
    bounds = run_on(device, lambda _: screen.bounds(screen.products())).cpu().numpy()
    assert (bounds[:, :100] <= squares).all()
    assert np.isinf(bounds[:, 100:]).all()
    assert (squares - bounds[:, :100]).max() < 20 * max(torch.finfo(dtype).eps, 1e-11) * squares.max()


def test_float16_settles_an_easy_cloud_and_float64_the_close_neighbours(device, screens):
    cloud = np.random.default_rng(0).normal(size=(500, 40))
    build_tree(cloud, device=device)
    assert set(screens) == {torch.float16}
    far_apart = cloud + 1e4 * (np.arange(500) % 2)[:, None]
    np.testing.assert_allclose(
        build_tree(far_apart, device=device).core_distances, build_tree(far_apart).core_distances
    )
    assert torch.float64 in screens


def test_the_users_precision_switches_neither_count_nor_change(device, monkeypatch, request):
    switches, largest, seen = torch.backends.cuda.matmul, screening.largest, set()
    names = "allow_fp16_reduced_precision_reduction", "allow_fp16_accumulation"
    for name in (*names, "allow_tf32"):
        request.addfinalizer(partial(setattr, switches, name, getattr(switches, name)))
        setattr(switches, name, True)

    def watched(products, count):
        seen.update([products.dtype, *(getattr(switches, name) for name in names)])
        return largest(products, count)

    monkeypatch.setattr(tensor_search, "largest", watched)
    points, labels = workloads.islands(300, 200, 4)
    with torch.autocast(torch.device(device).type, torch.bfloat16):
        assert_same(disco_samples(points, labels, device=device), oracle.samples(points, labels))
    assert seen - {torch.float64} == {torch.float16, False}
    assert all(getattr(switches, name) for name in (*names, "allow_tf32"))


@pytest.mark.parametrize("host_room", [1 << 26, (1 << 27) - 1])  # a GPU's free memory is no power of two
def test_running_out_of_memory_makes_the_tiles_smaller(host_room, device, monkeypatch):
    monkeypatch.setattr("disco_dist.search.gpu.device.HOST_ROOM", host_room)
    largest, sizes, most = screening.largest, [], [2 * LEAST_ROOM]

    def within_memory(products, count):
        sizes.append(products.nbytes)
        if products.nbytes > most[0]:
            raise torch.OutOfMemoryError
        return largest(products, count)

    monkeypatch.setattr(tensor_search, "largest", within_memory)
    points, labels = workloads.islands(1500, 20, 4)
    assert_same(disco_samples(points, labels, device=device), oracle.samples(points, labels))
    assert sizes[0] > most[0] >= sizes[-1]
    most[0] = 0
    with pytest.raises(RunError, match="out of memory even for small tiles"):
        build_tree(points, device=device)


@pytest.fixture
def client():
    """Workers with memory for PyTorch and CUDA."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "4GB"}
    with Client(n_workers=2, threads_per_worker=1, set_as_default=False, **options) as client:
        yield client


def test_workers_build_a_tree_that_opens_anywhere(device, client, tmp_path):
    points, labels = workloads.islands(900, 20, 4)
    assert build_tree(points, device=device, client=client, store=tmp_path / "tree", block_size=400).n_blocks > 2
    assert_same(open_tree(tmp_path / "tree").score(labels).samples, oracle.samples(points, labels))
    with pytest.raises(InputError, match="cannot be used on worker tcp"):
        build_tree(points, device="cuda:99", client=client)


@pytest.mark.parametrize("name", ["cuda:99", "gpu"])
def test_a_missing_device_gets_one_line_before_the_points_are_read(name):
    with pytest.raises(InputError, match=rf"^device='{name}' cannot be used: [^\n]+\.$"):
        build_tree("absent.npy", device=name)


def test_every_feature_searches_on_the_device(device, screens, tmp_path):
    points, labels = workloads.islands(700, 24, 4)
    tune(points, smooth=True, model=tmp_path / "model")
    tree, plain = build_tree(points, device=device), build_tree(points)
    new = points[:99] + 0.01
    features = [
        lambda **where: disco_samples(points, labels, smooth=True, **where),
        lambda **where: tune(points, **where).labels,
        lambda **where: np.column_stack(predict(tmp_path / "model", new, **where)),
        lambda **where: mdcut(tree if where else plain),
        lambda **where: assign_noise(tree if where else plain, labels),
    ]
    for feature in features:
        screens.clear()
        expected = feature()
        assert not screens
        assert_same(feature(device=device), expected)
        assert screens


@pytest.mark.filterwarnings("ignore:invalid value")
def test_a_new_point_beyond_all_squares_spoils_no_other(device):
    points = workloads.islands(400, 24, 3)[0].astype(float)
    tuning, new = tune(points), np.vstack([points[:50] + 0.01, np.full(24, 1e100), np.full(24, 1e40)])
    np.testing.assert_array_equal(found := tuning.predict(new, device=device), tuning.predict(new))
    assert found[-2:].tolist() == [-1, -1]
    assert (found[:-2] >= 0).any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64, torch.float8_e4m3fn])
def test_tensors_as_points_and_labels(dtype, device, screens):
    points, labels = workloads.islands(300, 20, 3)
    tensor = torch.tensor(points, device=device).to(dtype).requires_grad_()
    expected = oracle.samples(tensor.detach().cpu().double().numpy(), labels)
    assert_same(disco_samples(tensor, torch.tensor(labels, device=device)), expected)
    assert bool(screens) == tensor.is_cuda
