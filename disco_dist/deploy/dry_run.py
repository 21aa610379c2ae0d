"""The resources that a choice of cluster would have, found without starting or submitting anything."""

import math
import os
from collections.abc import Callable
from contextlib import ExitStack

import dask.config
from dask.utils import format_bytes, parse_bytes

from disco_dist.deploy.cluster import choose_cluster, configured, join
from disco_dist.deploy.cluster_config import ClusterConfig
from disco_dist.errors import InputError, RunError
from disco_dist.execution.resources import (
    Resources,
    WorkerSize,
    machine_memory,
    measure,
    of_workers,
    parse_limit,
    worker_sizes,
)


def expected_resources(
    *,
    workers: int | None = None,
    memory_limit: str | None = None,
    scheduler: str | None = None,
    cluster: str | os.PathLike[str] | None = None,
) -> Resources:
    """What `measure` would find after `connect` with these arguments, once all the workers are up."""
    config = choose_cluster(workers=workers, memory_limit=memory_limit, scheduler=scheduler, cluster=cluster)
    if config is None:
        return measure(None, memory_limit)
    with configured(config):
        try:
            return of_workers(
                _WORKERS[config.type](config), None if memory_limit is None else parse_limit(memory_limit)
            )
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(f"The options of the {config.type} cluster are not valid: {error}") from error


def _local(config: ClusterConfig) -> list[WorkerSize]:
    from disco_dist.deploy.cluster_types import local_options

    options = local_options(config)
    return [WorkerSize(options["threads_per_worker"], min(options["memory_limit"], machine_memory()))] * config.workers


def _queued(config: ClusterConfig) -> list[WorkerSize]:
    from disco_dist.deploy.cluster_types import jobqueue_options, jobqueue_setting

    cores, memory = jobqueue_setting(config, "cores"), jobqueue_setting(config, "memory")
    if not (cores and memory):
        raise ValueError("give the cores and the memory of a job")
    processes = jobqueue_options(config)["processes"]
    rounded = parse_bytes(format_bytes(parse_bytes(memory) // processes))  # as the job script has it
    return [WorkerSize(cores // processes, rounded)] * (math.ceil(config.workers / processes) * processes)


def _pods(config: ClusterConfig) -> list[WorkerSize]:
    resources = dask.config.get("kubernetes.resources", override_with=config.options.get("resources"))
    limits = (resources or {}).get("limits", {})
    if not {"cpu", "memory"} <= limits.keys():
        raise InputError("A dry run cannot know the pods' size; give cpu and memory under options.resources.limits.")
    cores = math.ceil(float(str(limits["cpu"]).replace("m", "e-3")))
    return [WorkerSize(cores, parse_bytes(limits["memory"]))] * config.workers


def _running(config: ClusterConfig) -> list[WorkerSize]:
    with ExitStack() as joined:
        workers = worker_sizes(join(config, joined))
    if not workers:
        raise RunError(f"The scheduler at {config.address} has no worker to plan for, and a dry run asks for none.")
    return workers


_WORKERS: dict[str, Callable[[ClusterConfig], list[WorkerSize]]] = {
    "local": _local,
    "slurm": _queued,
    "pbs": _queued,
    "kubernetes": _pods,
    "scheduler": _running,
}
