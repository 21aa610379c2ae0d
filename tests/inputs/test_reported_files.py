"""The files that users reported, where they lie beside the project. Each kind has a test of its own as well."""

import json
import shlex

import pytest

from disco_dist.cli.main import main
from tests.support.cases import SHARED, needs_shared

EMBEDDINGS = "--columns embedding --label-column target --metric cosine"
BINARY = "is a binary file of a kind that we do not read"


@needs_shared
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("packed.zarr labels.npy --nan-policy omit", 0.726764),
        ("remarks.arff --label-column class", 0.847599),
        ("geo_wkb.parquet labels.npy", "holds a geometry"),
        ("geo_wkb.parquet labels.npy --columns geometry --metric geographic", 0.565113),
        ("cells_rownames.csv --label-column SOM_metacluster", "never repeat in 600 rows in column 'V1'"),
        ("cells_rownames.csv --label-column SOM_metacluster --exclude-columns V1", 0.864341),
        (f"hf_wrapped.csv {EMBEDDINGS}", 0.984828),
        (f"hf_saved {EMBEDDINGS}", 0.984828),
        (f"hf_saved/data-00000-of-00001.arrow {EMBEDDINGS}", 0.984828),
        (f"embeddings.jsonl {EMBEDDINGS}", 0.984828),
        ("npy_shards embedding_labels.npy --metric cosine", 0.984828),
        ("sections.dat --label-column 2", 0.847599),
        ("three.npy one_line.txt", 0.847599),
        ("three.npy r_labels.txt", 0.847599),
        ("cells.fcs cells_labels.npy", BINARY),
        ("embeddings.safetensors embedding_labels.npy", BINARY),
        ("cells_channels.csv cells_labels.npy --exclude-columns Time", 0.139441),
        ("cloud_count.asc labels.npy", "has the line '200' with 1 field where the others have 3; correct that line"),
    ],
)
def test_a_reported_file(arguments, expected, monkeypatch, capsys):
    monkeypatch.chdir(SHARED.parent / "cases")
    with pytest.raises(SystemExit) as stopped:
        main(["score", *shlex.split(arguments), "--json"])
    output = capsys.readouterr()
    if isinstance(expected, str):
        assert (stopped.value.code, expected in output.err) == (2, True), output
    else:
        assert json.loads(output.out or "{}").get("score") == pytest.approx(expected, abs=1e-6), output.err
