"""Starting or joining each type of cluster, with safe defaults: TLS, and loopback where that will do.

This module imports `distributed`, so import it on first use.
"""

import inspect
import ipaddress
import logging
import math
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import dask.config
from dask.system import CPU_COUNT
from dask.utils import format_bytes, parse_bytes, parse_timedelta
from distributed import Client, LocalCluster, Nanny, Security, Worker
from distributed.comm.addressing import get_address_host, parse_address
from distributed.core import Status
from tornado.ioloop import PeriodicCallback

from disco_dist.deploy import tls_errors
from disco_dist.deploy.cluster_config import Certificates, ClusterConfig, worker_memory
from disco_dist.deploy.yaml_settings import refuse_unknown_keys
from disco_dist.errors import InputError, RunError
from disco_dist.execution.resources import WorkerSize, machine_memory, worker_sizes

LOOPBACK = "127.0.0.1"
# A dashboard has no login, and Dask serves HTTP even with the dashboard off.
PRIVATE_DASHBOARD = f"{LOOPBACK}:0"
# A task's error reaches the user through its future, and Dask's own log would repeat it with a traceback.
QUIET = {"silence_logs": logging.CRITICAL}


def open_client(config: ClusterConfig, started: ExitStack) -> Client:
    """Join or start a cluster. `started` closes the client, and a cluster that was started for it."""
    if config.address is not None:
        security = scheduler_security(config)
        try:
            client: Client = started.enter_context(Client(config.address, security=security, **config.options))
            return client
        except (OSError, RuntimeError) as error:
            raise RunError(
                f"Cannot reach a Dask scheduler at {config.address} ({error.__cause__ or error}). "
                "Check that it is running, the address, and that both sides use the same TLS authority."
            ) from error
    try:
        started.callback(_close, cluster := create_cluster(config))
        client = started.enter_context(Client(cluster))
        if config.type != "kubernetes":  # the operator has created those workers already
            cluster.sync(_scale, cluster, config.workers)
    except TypeError, ValueError:  # bad options
        raise
    except Exception as error:  # each launcher fails in its own way: no sbatch, a refused job, no kubeconfig
        raise RunError(f"The {config.type} cluster did not start: {error.__cause__ or error}") from error
    return client


def create_cluster(config: ClusterConfig) -> Any:
    """A cluster with its scheduler running. Workers come later, so that an interrupt has a cluster to close."""
    if config.type == "kubernetes":
        return config.dask_class()(**{"n_workers": config.workers, "quiet": True, **config.options})
    if config.type != "local":
        return config.dask_class()(**jobqueue_options(config))
    with _children_ignore_ctrl_c():
        return LocalCluster(
            n_workers=0,
            processes=True,
            host=LOOPBACK,
            dashboard_address=PRIVATE_DASHBOARD,
            security=_own_security(config),  # other users of the machine can reach loopback too
            **_local_options(config),
        )


async def _scale(cluster: Any, workers: int) -> None:
    cluster.scale(workers)
    await cluster  # raises if a process or a job cannot be started, which scale() alone only logs
    # Dask forgets a job that was pre-empted or ran out of time, but submits another only when asked to scale.
    seconds = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    replace_lost = PeriodicCallback(lambda: cluster.scale(workers), 1000 * seconds)
    cluster.periodic_callbacks["replace-lost-workers"] = replace_lost  # the cluster stops these when it closes
    replace_lost.start()


def _close(cluster: Any) -> None:
    try:
        cluster.close()
    except AssertionError:
        # dask-jobqueue never marks a job closed. Dask trips over that last, with jobs and scheduler already gone.
        cluster.status = Status.closed
        cluster.close()


def expected_workers(config: ClusterConfig) -> list[WorkerSize]:
    """The workers that a cluster would have, found without starting or submitting anything."""
    if config.type == "scheduler":
        with ExitStack() as joined:
            if workers := worker_sizes(open_client(config, joined)):
                return workers
        raise RunError(f"The scheduler at {config.address} has no worker to plan for, and a dry run asks for none.")
    if config.type == "local":
        options = _local_options(config)
        memory = min(options["memory_limit"], machine_memory())
        return [WorkerSize(options["threads_per_worker"], memory)] * config.workers
    if config.type == "kubernetes":
        resources = dask.config.get("kubernetes.resources", override_with=config.options.get("resources"))
        limits = (resources or {}).get("limits", {})
        if not {"cpu", "memory"} <= limits.keys():
            raise InputError("A dry run cannot know the pods' size; give cpu and memory in options.resources.limits.")
        cores = math.ceil(float(str(limits["cpu"]).replace("m", "e-3")))
        return [WorkerSize(cores, parse_bytes(limits["memory"]))] * config.workers
    cores, memory = _jobqueue_setting(config, "cores"), _jobqueue_setting(config, "memory")
    if not (cores and memory):
        raise ValueError("give the cores and the memory of a job")
    processes = jobqueue_options(config)["processes"]
    rounded = parse_bytes(format_bytes(parse_bytes(memory) // processes))  # as the job script has it
    return [WorkerSize(cores // processes, rounded)] * (math.ceil(config.workers / processes) * processes)


def _local_options(config: ClusterConfig) -> dict[str, Any]:
    """The arguments of LocalCluster that a cluster file may set."""
    # Left to Dask, a misspelt option would surface as a traceback from each worker.
    known = {name for taker in (LocalCluster, Nanny, Worker) for name in inspect.signature(taker).parameters}
    refuse_unknown_keys(config.options, known)
    options: dict[str, Any] = {"threads_per_worker": max(1, CPU_COUNT // config.workers)} | QUIET | config.options
    options["memory_limit"] = worker_memory(options.get("memory_limit", machine_memory() // config.workers))
    return options


@contextmanager
def _children_ignore_ctrl_c() -> Iterator[None]:
    """Block Ctrl-C in the threads that the block starts, and so in every worker that they ever spawn.

    A terminal sends it to the workers too, which would each print a traceback and be restarted.
    """
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # first, since starting it clears the mask
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def jobqueue_options(config: ClusterConfig) -> dict[str, Any]:
    """The arguments of SLURMCluster or PBSCluster."""
    options: dict[str, Any] = QUIET | config.options
    # dask-jobqueue would pass over the site's values once we give ours.
    scheduler_options = _jobqueue_setting(config, "scheduler_options") or {}
    arguments = _jobqueue_setting(config, "worker_extra_args") or _jobqueue_setting(config, "extra") or []
    options["scheduler_options"] = {"dashboard_address": PRIVATE_DASHBOARD, **scheduler_options}
    preloads = ["--preload", tls_errors.__name__, "--preload-nanny", tls_errors.__name__]
    options["worker_extra_args"] = [*preloads, "--dashboard-address", PRIVATE_DASHBOARD, *arguments]
    # Our kernels release the GIL, and Dask replaces a lost job only if that held a single worker.
    options.setdefault("processes", 1)
    options["security"] = _own_security(config)
    return options


def _jobqueue_setting(config: ClusterConfig, name: str) -> Any:
    """A setting from `options`, or else from Dask's configuration, such as a site's jobqueue.yaml."""
    section = config.options.get("config_name") or config.type
    return dask.config.get(f"jobqueue.{section}.{name}", None, override_with=config.options.get(name))


def _own_security(config: ClusterConfig) -> Security | None:
    """The TLS of a cluster that we start. By default a key is made for this run alone."""
    if config.tls is False:
        return None
    return _security(config.tls) if config.tls else Security.temporary()


def scheduler_security(config: ClusterConfig) -> Security:
    """How to join a scheduler that someone else started. Without `tls`, Dask's own configuration applies."""
    assert config.address is not None
    try:
        scheme, _ = parse_address(config.address)
        host = get_address_host(config.address)
    except ValueError:
        raise InputError(f"{config.address!r} is not a scheduler's address; write it like tls://HOST:8786.") from None
    security = _security(config.tls) if config.tls else Security()
    if scheme == "tls":
        files = security.get_tls_config_for_role("client")
        if not (files["ca_file"] and files["cert"]):
            raise InputError(
                f"{config.address} needs certificates; give 'tls' in a cluster file, as "
                "cluster_configs/scheduler-tls.yaml does, or set distributed.comm.tls in Dask's configuration."
            )
    elif config.tls or (config.tls is None and not _is_loopback(host)):
        raise InputError(f"{config.address} is not encrypted; use a tls:// address, or accept that with 'tls: false'.")
    return security


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _security(certificates: Certificates) -> Security:
    for name, file in certificates:
        if file is not None and not Path(file).is_file():
            raise InputError(f"tls.{name}: there is no file {file}.")
    key = certificates.key or certificates.cert
    if b"PRIVATE KEY" not in Path(key).read_bytes():
        raise InputError(f"{key} holds no private key; name the PEM file that does as tls.key.")
    files = {"tls_ca_file": certificates.ca_file, "require_encryption": True}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": certificates.cert, f"tls_{role}_key": key}
    return Security(**files)
