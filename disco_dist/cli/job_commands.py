"""The commands for unattended use: `run` and `warmup`."""

import json
from pathlib import Path

import click

from disco_dist.errors import ThresholdError


@click.command()
@click.argument("job_file", metavar="JOB.yaml", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--check", is_flag=True, help="Check the job file, its cluster file, labels and history; run nothing.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
def run(job_file: Path, check: bool, as_json: bool) -> None:
    """Run a job file: score its labellings and check its thresholds.

    Exits with status 3 if a threshold is missed. After any failure, the same command continues the run.
    """
    from disco_dist.deploy.job_file import read_job

    job = read_job(job_file)

    # Imported after the file is read, so that a typing mistake is reported without loading the engine.
    from disco_dist.deploy.job_run import check_job, run_job

    if check:
        check_job(job)
        click.echo(f"{job_file} is valid.", err=True)
        return
    report = run_job(job)
    results = report["labellings"]
    if as_json:
        click.echo(json.dumps(report))
    else:
        width = max(map(len, results))
        for name, result in results.items():
            click.echo(f"{name:<{width}}  {result['score']:9.6f}  {'passed' if result['passed'] else 'MISSED'}")
    if not report["passed"]:
        raise ThresholdError("; ".join(f"{name}: {miss}" for name in results for miss in results[name]["missed"]))


@click.command()
def warmup() -> None:
    """Compile every kernel now, for an image or a node, so that no later command has to."""
    from disco_dist.errors import InputError
    from disco_dist.kernels.jit import can_cache
    from disco_dist.warming import warm_up

    if not can_cache():
        raise InputError("there is nowhere to keep compiled kernels; set NUMBA_CACHE_DIR to a folder of your own.")
    click.echo("Compiling every kernel. This takes a few minutes the first time.", err=True)
    warm_up()
