import json

from benchmarks import labellings, report
from disco_dist import compare
from disco_dist.api import disco_score


def test_the_labellings_benchmark_runs(capsys, monkeypatch):
    timed = labellings.best_seconds

    def as_if(repeats, function, *arguments):
        timed(repeats, function, *arguments)
        return {disco_score: 8, compare: 6}.get(function, 2)

    monkeypatch.setattr(labellings, "best_seconds", as_if)
    labellings.main(["--points", "2000", "--repeats", "1"])
    ratios = {line["step"]: line["ratio"] for line in map(json.loads, capsys.readouterr().out.splitlines())}
    assert (ratios["tree.score, truth"], ratios["compare, per labelling"], ratios["silhouette"]) == (0.25, 0.125, 0.75)
    assert {"tree.score, shuffled", "compare, per labelling", "silhouette"} < set(ratios)


def test_the_report_benchmark_runs(capsys):
    report.main(["--points", "2000", "--workloads", "shapes"])
    assert 0 < json.loads(capsys.readouterr().out)["ratio_to_10_megabytes"] < 1
