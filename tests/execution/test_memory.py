import distributed.system
import pytest

from disco_dist.execution.resources import machine_memory


def test_the_memory_of_the_machine_is_no_more_than_dask_finds():
    assert 0 < machine_memory() <= distributed.system.MEMORY_LIMIT


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": 10**8, "memory.high": "max"}),
        ("0::/slurm/job_1/step_0", {"slurm/job_1/memory.max": 10**8, "slurm/job_1/step_0/memory.max": "max"}),
        ("5:cpu:/a\n4:memory:/slurm/job_1", {"memory/slurm/job_1/memory.limit_in_bytes": 10**8}),
        ("4:memory:/docker/unseen", {"memory/memory.limit_in_bytes": 10**8}),
    ],
    ids=["container", "batch job", "batch job, version 1", "container, version 1"],
)
def test_a_cgroups_limit_counts(tmp_path, groups, files):
    for name, content in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": c for n, c in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert machine_memory(tmp_path) == 10**8
