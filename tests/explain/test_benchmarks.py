import json

from benchmarks import labellings, report


def test_the_labellings_benchmark_runs(capsys):
    labellings.main(["--points", "2000", "--repeats", "1"])
    ratios = {line["step"]: line["ratio"] for line in map(json.loads, capsys.readouterr().out.splitlines())}
    assert ratios["first score"] == 1
    assert {"tree.score, shuffled", "compare, per labelling", "silhouette"} < set(ratios)


def test_the_report_benchmark_runs(capsys):
    report.main(["--points", "2000", "--workloads", "shapes"])
    assert 0 < json.loads(capsys.readouterr().out)["ratio_to_10_megabytes"] < 1
