import json

from benchmarks import ingest


def test_every_form_is_measured(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(ingest, "in_new_process", lambda function, *arguments: function(*arguments))
    ingest.main(["--megabytes", "0.5", "--folder", str(tmp_path)])
    results = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(result["form"], result["n_columns"]) for result in results] == [
        ("parquet", 8),
        ("parquet-vectors", 384),
        ("csv", 8),
    ]
    assert all(0.4 < result["file_megabytes"] < 1 for result in results)
    assert list(tmp_path.iterdir()) == []
