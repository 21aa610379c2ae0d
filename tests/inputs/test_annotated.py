import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from disco_dist import compare, predict, tune
from disco_dist.api import build_tree, disco_samples
from disco_dist.estimator import DiscoClustering
from disco_dist.report.exports import export_points
from disco_dist.report.page import write_report
from disco_dist.report.profiles import describe_clusters
from tests import oracle
from tests.inputs.small_data import decoded, refused
from tests.support.annotated import write_annotated
from tests.support.clustering import clumps

REDUCED, LABELS = clumps(200, 4)
COUNTS = scipy.sparse.csr_array(np.random.default_rng(0).poisson(0.4 + (LABELS[:, None] == np.arange(30) % 5)))
NAMES = np.array(["B", "NK", "T 1", "T 2", "noise"])[LABELS]
OBS = pd.DataFrame(
    {"kind": pd.Categorical(NAMES), "number": pd.array(np.where(LABELS < 0, None, LABELS), "Int64")},
    [f"cell {row}" for row in range(200)],
)
OBSM = {"X_pca": REDUCED, "X_umap": REDUCED[:, :2]}


def as_object(_folder, X, obs, obsm):
    return type("AnnData", (), {"__module__": "anndata._core", "X": X, "obs": obs, "obsm": obsm})()


def by_anndata(suffix, backed=None):
    def write(folder, **elements):
        anndata = pytest.importorskip("anndata")
        made, path = anndata.AnnData(**elements), folder / f"cells{suffix}"
        if suffix:
            made.write_zarr(path) if suffix == ".zarr" else made.write_h5ad(path, compression="gzip")
        return anndata.read_h5ad(path, backed=backed) if backed else path if suffix else made

    return write


FORMS = {
    "object": as_object,
    "h5ad": lambda folder, **elements: write_annotated(folder / "cells.h5ad", **elements),
    "zarr": lambda folder, **elements: write_annotated(folder / "cells.zarr", **elements),
    "anndata's object": by_anndata(""),
    "anndata's h5ad": by_anndata(".h5ad"),
    "anndata's backed": by_anndata(".h5ad", "r"),
    "anndata's zarr": by_anndata(".zarr"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("X", [COUNTS, COUNTS.tocsc(), COUNTS.toarray()], ids=["csr", "csc", "dense"])
def test_every_form_matches_the_oracle_on_workers(form, X, tmp_path, client):
    cells = FORMS[form](tmp_path, X=X, obs=OBS, obsm=OBSM)
    options = {"block_size": 70, "client": client}
    found = disco_samples(cells, columns="X_pca", label_column="kind", **options)
    np.testing.assert_allclose(found, oracle.samples(REDUCED, LABELS), atol=1e-9)
    found = disco_samples(cells, label_column="number", noise_label="nan", **options)
    np.testing.assert_allclose(found, oracle.samples(COUNTS.toarray(), LABELS), atol=1e-9)


@pytest.mark.parametrize("form", FORMS)
def test_results_keep_the_names_of_cells_and_categories(form, tmp_path):
    cells = FORMS[form](tmp_path, X=COUNTS, obs=OBS, obsm=OBSM)
    result = build_tree(cells, columns="X_umap").score(cells, label_column="kind")
    assert result.clusters.index.tolist()[:4] == ["B", "NK", "T 1", "T 2"]
    np.testing.assert_array_equal(OBS.assign(disco=result.to_frame()["score"])["disco"], result.samples)
    export_points(result, tmp_path / "cells.csv", points=cells, columns=["kind"])
    assert pd.read_csv(tmp_path / "cells.csv")["kind"].tolist() == NAMES.tolist()
    assert compare(cells, label_column="kind", columns="X_umap")["disco"].iloc[0] == result.score
    tuning = tune(cells, columns="X_pca", algorithms="hdbscan")
    assert tuning.result.to_frame().index.equals(OBS.index)
    np.testing.assert_array_equal(tuning.predict(cells), tuning.labels)


def test_a_matrix_of_a_file_goes_by_its_key(tmp_path):
    cells = FORMS["h5ad"](tmp_path, obs=OBS, obsm=OBSM)
    result = build_tree(f"{cells}/obsm/X_pca").score(LABELS)
    assert result.score == pytest.approx(oracle.samples(REDUCED, LABELS).mean())
    write_report(result, tmp_path / "page.html", coordinates=f"{cells}/X_umap")


def test_a_matrix_is_described_and_new_cells_need_the_same_genes(tmp_path):
    genes = pd.DataFrame({"kind": pd.Categorical(list("abab"))}, list("wxyz"))
    cells = write_annotated(tmp_path / "a.h5ad", X=REDUCED, obs=OBS, obsm=OBSM, var=genes)
    result = tune(cells, algorithms="hdbscan", model=tmp_path / "best.zarr").result
    for points in (cells, f"{cells}/X_pca"):
        pd.testing.assert_frame_equal(describe_clusters(result, points), describe_clusters(result, REDUCED))
    assert (predict(tmp_path / "best.zarr", cells).labels == result.part("cluster")[:]).all()
    with pytest.raises(ValueError, match="other var_names"):
        predict(tmp_path / "best.zarr", write_annotated(tmp_path / "b.zarr", X=REDUCED, obs=OBS, var=genes[::-1]))
    with pytest.raises(ValueError, match="takes a matrix"):
        DiscoClustering().fit(as_object(tmp_path, REDUCED, OBS, OBSM))


@pytest.mark.parametrize(
    ("lost", "key"),
    [("X/data", "X"), ("X/indices", "X"), ("obsm/frame/1", "frame"), ("obs/kind/codes", "X_pca")],
)
def test_a_lost_chunk_is_not_read_as_zeros(tmp_path, lost, key):
    frame = pd.DataFrame(REDUCED, OBS.index).rename(columns=str)
    cells = FORMS["zarr"](tmp_path, X=COUNTS, obs=OBS, obsm=OBSM | {"frame": frame})
    (cells / lost / "1").unlink()
    with pytest.raises(ValueError, match=f"{lost} lacks chunks of"):
        disco_samples(cells, columns=key, label_column="kind")
    result = build_tree(cells, columns=key, allow_missing_chunks=True).score(cells, label_column="kind")
    export_points(result, tmp_path / "a.csv", points=cells, columns=["kind"], allow_missing_chunks=True)


def test_a_sorted_column_needs_no_chunks_of_its_first_category(tmp_path):
    kinds = np.repeat(["a", "b", "c"], [120, 40, 40])
    cells = FORMS["zarr"](tmp_path, X=REDUCED, obs=OBS.assign(kind=pd.Categorical(kinds)))
    assert not (cells / "obs/kind/codes/0").exists()
    assert decoded(cells, column="kind") == kinds.tolist()
    (cells / "obs/kind/codes/1").unlink()
    with refused("codes lacks chunks of 200 rows"):
        decoded(cells, column="kind")


@pytest.mark.parametrize("form", ["h5ad", "anndata's h5ad"])
@pytest.mark.parametrize("has_root", [False, True])
def test_attributes_may_be_text_of_a_fixed_length(tmp_path, form, has_root):
    def fix_lengths(_name, node):
        for key, value in node.attrs.items():
            if np.asarray(value).dtype.kind in "UO":
                node.attrs[key] = np.array(value, "S")

    cells = FORMS[form](tmp_path, X=COUNTS, obs=OBS[["kind"]], obsm=OBSM)
    with pytest.importorskip("h5py").File(cells, "r+") as file:
        fix_lengths("", file), file.visititems(fix_lengths)
        if not has_root:
            file.attrs.clear()
    found = disco_samples(cells, label_column="kind")
    np.testing.assert_allclose(found, oracle.samples(COUNTS.toarray(), LABELS), atol=1e-9)


def test_categories_of_older_files_lie_beside_their_column(tmp_path):
    cells = FORMS["h5ad"](tmp_path, obs=OBS, obsm=OBSM)
    with pytest.importorskip("h5py").File(cells, "r+") as file:
        file.attrs.clear()
        file.move("obs/kind", "kind")
        file.move("kind/codes", "obs/kind")
        file.move("kind/categories", "obs/__categories/kind")
        file["obs/kind"].attrs["categories"] = file["obs/__categories/kind"].ref
    found = disco_samples(cells, columns="X_pca", label_column="kind")
    np.testing.assert_allclose(found, oracle.samples(REDUCED, LABELS), atol=1e-9)


def test_refusals(tmp_path, monkeypatch):
    cells = FORMS["h5ad"](tmp_path, obs=OBS, obsm=OBSM)
    pytest.importorskip("h5py").File(other := tmp_path / "other.h5", "w").close()
    (cut := tmp_path / "cut.h5ad").write_bytes(cells.read_bytes()[:5000])
    for source, options, message in [
        (cells, {}, "has no 'X'; name one of 'X_pca', 'X_umap'"),
        (cells, {"columns": ["X_pca", "X_umap"]}, "one matrix at a time"),
        (cells, {"columns": "X_pca", "label_column": "leiden"}, "no column 'leiden'; its columns are 'kind'"),
        (other, {}, r"no \.h5ad"),
        (cut, {}, "cannot be read as HDF5"),
    ]:
        with pytest.raises(ValueError, match=message):
            disco_samples(source, **{"label_column": "kind"} | options)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ValueError, match=r"disco-dist\[anndata\]"):
        build_tree(cells)
