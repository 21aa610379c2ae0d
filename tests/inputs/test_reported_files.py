"""The files that users reported, where they lie beside the project. Each kind has a test of its own as well."""

import json
import shlex

import pytest

from disco_dist.cli.main import main
from tests.support.cases import SHARED, needs_shared

SCORE, ON_THE_GLOBE = 0.888310, 0.723524


@needs_shared
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("savetxt_header.txt labels.npy", SCORE),
        ("savetxt_lon_lat.txt geo_labels.npy --metric geographic", ON_THE_GLOBE),
        ("ra_dec.csv --label-column cluster --metric geographic", ON_THE_GLOBE),
        ("cluster_label.csv labels.npy", SCORE),
        ("catalogue_id.csv --label-column cluster", "ids in 'GaiaDR3'"),
        ("catalogue_id.csv --label-column cluster --exclude-columns GaiaDR3", SCORE),
        ("storm_resaved.csv labels.npy", """has the header '"id,""frame"""),
        ("distances.npy labels.npy", "'precomputed'"),
        ("distances.npy labels.npy --metric precomputed", SCORE),
        ("spark_vector.parquet --label-column prediction", "holds vectors, and other columns"),
        ("spark_vector.parquet --label-column prediction --columns features", SCORE),
        ("aligned.data labels.npy", SCORE),
        ("shapes_3classes.arff --label-column class", SCORE),
        ("embedding_text.csv --label-column cluster --columns embedding", SCORE),
        ("spark_csv --label-column prediction", SCORE),
        ("excel_unicode.txt --label-column cluster", "--encoding"),
        ("excel_unicode.txt --label-column cluster --encoding utf-16", SCORE),
        ("points.npy labels_row.npy", SCORE),
        ("cells.h5ad --columns X_pca --label-column leiden", SCORE),
        ("scan.ply labels.npy", "is a PLY file"),
        ("stars.fits --label-column cluster", "is a FITS file"),
        ("footer.txt labels.npy --columns 'X [nm],Y [nm]'", "with 1 field where the others have 3"),
    ],
)
def test_a_reported_file(arguments, expected, monkeypatch, capsys):
    if ".h5ad" in arguments:
        pytest.importorskip("h5py")
    monkeypatch.chdir(SHARED.parent / "cases")
    with pytest.raises(SystemExit) as stopped:
        main(["score", *shlex.split(arguments), "--json"])
    output = capsys.readouterr()
    if isinstance(expected, str):
        assert (stopped.value.code, expected in output.err) == (2, True), output
    else:
        assert json.loads(output.out or "{}").get("score") == pytest.approx(expected, abs=1e-6), output.err
