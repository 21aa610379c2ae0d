"""How many requests a run makes of an S3 server, and what it does when some fail."""

from collections import Counter
from urllib.parse import urlsplit
from uuid import uuid4

import numpy as np
import pytest
import s3fs

from benchmarks import s3_proxy
from benchmarks.s3_proxy import in_a_row
from disco_dist import (
    api,
    build_tree,
    dbscan,
    density_peaks,
    disco_samples,
    export_points,
    mdcut,
    open_result,
    write_report,
)
from disco_dist.building import pipeline
from disco_dist.errors import DamagedError, StoreError
from disco_dist.execution import process
from disco_dist.execution.resources import Resources
from disco_dist.inputs import read_labels
from disco_dist.options import with_defaults
from disco_dist.reading import Input
from disco_dist.storage import raw_arrays, result_store
from disco_dist.storage.location import Location
from disco_dist.storage.records import as_parts
from disco_dist.storage.stored_records import StoredRecords
from disco_dist.workloads import blobs, islands
from tests import oracle
from tests.support.cases import random_case
from tests.support.scoring import Scoring

POINTS, LABELS = blobs(3000, 2, clusters=6)


@pytest.fixture
def proxy(bucket, s3_endpoint, monkeypatch):
    with s3_proxy.serving("127.0.0.1", ("127.0.0.1", urlsplit(s3_endpoint).port)) as serving:
        monkeypatch.setenv("AWS_ENDPOINT_URL", serving.url)
        s3fs.S3FileSystem.clear_instance_cache()
        yield serving


@pytest.fixture
def small_pages(monkeypatch):
    monkeypatch.setattr(raw_arrays, "SMALLEST_PAGE", 16)


def test_a_small_run_keeps_to_its_requests(proxy, bucket):
    scoring = Scoring.prepared(bucket)
    with proxy.recording(delay=0.1) as requests:  # long beside the time that moto takes
        scoring.invoke("--block-size", 10_000)
    assert in_a_row([request for request in requests if "run.lock" not in request.path]) <= 62
    assert len(requests) <= 170
    scoring.assert_uninterrupted_scores()


@pytest.mark.usefixtures("tiny_pieces")
def test_tasks_read_nothing_that_their_process_has_written(proxy, bucket):
    with proxy.recording() as requests:
        build_tree(POINTS, store=f"{bucket}/tree.zarr", block_size=800)
    read = [request.path for request in requests if request.method == "GET" and "?" not in request.path]
    assert [path for path in read if not path.endswith("zarr.json")] == []


def test_reports_and_exports_read_each_object_once(proxy, bucket, tmp_path, monkeypatch):
    monkeypatch.setattr("disco_dist.scoring.stored_scores.UPLOAD_ROWS", 1000)
    build_tree(POINTS).score(LABELS, out=f"{bucket}/out.zarr")
    for write, name in ((write_report, "report.html"), (export_points, "points.csv")):
        result = open_result(f"{bucket}/out.zarr")
        with proxy.recording() as requests:
            write(result, tmp_path / name)
        assert Counter(request.path for request in requests).most_common(1)[0][1] == 1


def test_a_result_that_is_replaced_while_it_is_fetched_is_noticed(bucket, tmp_path, monkeypatch):
    tree = build_tree(POINTS)
    result, files = tree.score(LABELS, out=f"{bucket}/out.zarr"), Location.files

    def replace_meanwhile(location, **options):
        monkeypatch.setattr(Location, "files", files)
        listed = files(location, **options)
        tree.score(LABELS % 2, out=location)
        return listed

    monkeypatch.setattr(Location, "files", replace_meanwhile)
    with pytest.raises(StoreError, match="replaced"):
        export_points(result, tmp_path / "points.csv")
    assert not (tmp_path / "points.csv").exists()


@pytest.mark.parametrize("stop", ["copy_to", "remove"])
def test_a_commit_that_is_cut_short_is_finished_by_the_next_reader(bucket, monkeypatch, stop):
    tree, out = build_tree(POINTS), f"{bucket}/out.zarr"
    tree.score(LABELS % 2, out=out)
    with monkeypatch.context() as patch:
        patch.setattr(Location if stop == "copy_to" else result_store, stop, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            tree.score(LABELS, out=out)
    np.testing.assert_array_equal(open_result(out).samples[:], tree.score(LABELS).samples)


def test_a_first_result_goes_straight_to_its_place_and_never_passes_for_whole(proxy, bucket, monkeypatch):
    tree, out, upload = build_tree(POINTS), f"{bucket}/out.zarr", Location.upload
    with monkeypatch.context() as patch, proxy.recording() as requests:
        patch.setattr(Location, "upload", lambda file, data: 1 / 0 if "rival/c" in file.url else upload(file, data))
        with pytest.raises(ZeroDivisionError):
            tree.result(tree.evaluate(read_labels(LABELS)), out, {"labels": LABELS})
    assert any(request.path.endswith("out.zarr/scores/c/0") for request in requests)
    with pytest.raises(StoreError, match="unfinished"):
        open_result(out)
    tree.score(LABELS % 2, out=out)
    np.testing.assert_array_equal(open_result(out).samples[:], tree.score(LABELS % 2).samples)


def test_empty_folders_are_no_ones_data_but_a_file_in_one_is(bucket):
    tree, out = Location(f"{bucket}/tree.zarr"), Location(f"{bucket}/out.zarr")
    build_tree(POINTS).score(LABELS % 2, out=out)
    for folder in (tree / "blocks/0/", out / "layers/"):
        name, _, key = folder.url.removeprefix("s3://").partition("/")
        tree.fs.call_s3("put_object", Bucket=name, Key=key, Body=b"")
    build_tree(POINTS, store=tree).score(LABELS, out=out)
    np.testing.assert_allclose(open_result(out).samples[:], oracle.samples(POINTS, LABELS), atol=1e-9)
    (out / "layers/notes.txt").upload(b"mine")
    with pytest.raises(StoreError, match="holds 'layers'"):
        build_tree(POINTS).score(LABELS, out=out)


@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize(("metric", "width"), [("euclidean", 2), ("manhattan", 5), ("cosine", 4), ("geographic", 2)])
def test_distances_that_are_not_uploaded_come_back_to_the_last_bit(metric, width, tmp_path):
    points = np.random.default_rng(0).normal(size=(2000, width)).astype("f4")
    places = tmp_path / "tree.zarr", f"memory://distances-{metric}"
    local, remote = (build_tree(points, metric=metric, block_size=450, store=place) for place in places)
    assert remote.blocks.records.read("neighbours-0/0", "distances")[0].size == 0
    for block in local.blocks.numbers:
        np.testing.assert_array_equal(remote.blocks.distances(block), local.blocks.distances(block))
    eps = np.median(local.core_distances)
    np.testing.assert_array_equal(dbscan(remote, eps), dbscan(local, eps))


@pytest.mark.parametrize("cluster", [mdcut, density_peaks])
def test_clusterers_with_searches_of_their_own_work_on_object_storage(cluster, monkeypatch):
    expected = cluster(tree := build_tree(POINTS))
    monkeypatch.setattr(pipeline, "MemoryRecords", lambda: StoredRecords(Location(f"memory://{uuid4()}")))
    np.testing.assert_array_equal(cluster(tree), expected)


@pytest.mark.parametrize(
    ("rows", "workers", "store", "is_whole"),
    [(6e6, 3, "memory://a", True), (6e6, 3, "a", False), (6e6, 64, "memory://a", False), (9e6, 3, "memory://a", False)],
)
def test_few_threads_keep_a_larger_dendrogram_whole_on_object_storage(rows, workers, store, is_whole):
    points, options = Input(np.broadcast_to(0.0, (int(rows), 2)), None), with_defaults({}, store=store, client=False)
    plan = api.plan_tree(points, options, Resources(workers, 1, 4 * 10**9, 8 * 10**9))
    assert (plan.layout.piece_size == 0) == is_whole


@pytest.mark.usefixtures("small_pages")
@pytest.mark.parametrize("seed", range(30))
def test_halos_give_the_oracles_scores(seed):
    points, labels, options = random_case(seed)
    found = disco_samples(points, labels, scratch=f"memory://halos-{seed}", **options)
    np.testing.assert_allclose(found, oracle.samples(points, labels, options["min_points"]), atol=1e-9)


@pytest.mark.usefixtures("small_pages", "tiny_pieces")
@pytest.mark.parametrize("data", [(POINTS, LABELS), blobs(3000, 3, clusters=9), islands(1500, 24, clusters=5)])
def test_a_process_without_a_cache_gives_the_scores_of_a_disk(data, monkeypatch):
    monkeypatch.setattr("disco_dist.execution.cache.recall", lambda _key: None)
    monkeypatch.setattr("disco_dist.dendrogram.boruvka.MOST_SENT", 0)  # so the rounds' questions are stored too
    tree = build_tree(data[0], block_size=400, store="memory://uncached", overwrite=True)
    np.testing.assert_allclose(tree.score(data[1]).samples, oracle.samples(*data), atol=1e-9)


@pytest.mark.usefixtures("small_pages")
def test_parts_and_pages_are_fetched_alone_and_checked(proxy, bucket):
    records, values = StoredRecords(Location.of(bucket), "build"), np.arange(320_000.0)
    records.write("work/a", {"values": values}, as_parts([values], np.full(32, 10_000)), paged=["values"])
    with proxy.recording() as requests:
        np.testing.assert_array_equal(records.read_part("work/a", 5)[0], values[50_000:60_000])
        pages = records.read_pages("work/a", "values", np.array([4, 7]))  # in one request
        np.testing.assert_array_equal(pages, np.r_[values[20_000:25_000], values[35_000:40_000]])
    assert (len(requests), sum(request.received for request in requests) < 300_000) == (4, True)
    file = records.root / "work/a.arrays"
    file.request("pipe_file", file.read_bytes().replace(values[[30_001]].tobytes(), bytes(8)))
    for read in (lambda: records.read_part("work/a", 3), lambda: records.read_pages("work/a", "values", np.array([6]))):
        with pytest.raises(DamagedError):
            read()


@pytest.mark.slow
def test_a_run_outlasts_failing_requests_without_its_clients_help(proxy, bucket, monkeypatch):
    scoring = Scoring.prepared(bucket)
    monkeypatch.setattr(process, "PAUSES", (0,) * 8)
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    s3fs.S3FileSystem.clear_instance_cache()
    with proxy.recording(failing=0.05):
        scoring.invoke()
    scoring.assert_uninterrupted_scores()
