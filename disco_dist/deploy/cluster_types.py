"""One constructor call for each type of cluster, with safe defaults: TLS, and loopback where that will do."""

import importlib
import inspect
import ipaddress
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import resource_tracker
from pathlib import Path
from typing import Any

import dask.config
from dask.system import CPU_COUNT
from distributed import LocalCluster, Nanny, Security, Worker
from distributed.comm.addressing import get_address_host, parse_address

from disco_dist.deploy import tls_errors
from disco_dist.deploy.cluster_config import Certificates, ClusterConfig
from disco_dist.deploy.yaml_settings import refuse_unknown_keys
from disco_dist.errors import InputError
from disco_dist.execution.resources import machine_memory, worker_memory

LOOPBACK = "127.0.0.1"
# A dashboard has no login, and Dask serves HTTP even with the dashboard off.
PRIVATE_DASHBOARD = f"{LOOPBACK}:0"
# A task's error reaches the user through its future, and Dask's own log would repeat it with a traceback.
QUIET = {"silence_logs": logging.CRITICAL}
LAUNCHERS = {
    "slurm": ("dask_jobqueue", "SLURMCluster", "jobqueue"),
    "pbs": ("dask_jobqueue", "PBSCluster", "jobqueue"),
    "kubernetes": ("dask_kubernetes.operator", "KubeCluster", "kubernetes"),
}


def create_cluster(config: ClusterConfig) -> Any:
    """A cluster with its scheduler running. Workers come later, so that an interrupt has a cluster to close."""
    if config.type == "local":
        return _local_cluster(config)
    if config.type == "kubernetes":
        return launcher(config)(**{"n_workers": config.workers, "quiet": True, **config.options})
    return launcher(config)(**jobqueue_options(config))


def local_options(config: ClusterConfig) -> dict[str, Any]:
    """The arguments of LocalCluster that a cluster file may set."""
    # Left to Dask, a misspelt option would surface as a traceback from each worker.
    known = {name for taker in (LocalCluster, Nanny, Worker) for name in inspect.signature(taker).parameters}
    refuse_unknown_keys(config.options, known)
    options: dict[str, Any] = {"threads_per_worker": max(1, CPU_COUNT // config.workers)} | QUIET | config.options
    options["memory_limit"] = worker_memory(options.get("memory_limit", machine_memory() // config.workers))
    return options


def _local_cluster(config: ClusterConfig) -> LocalCluster:
    with _children_ignore_ctrl_c():
        return LocalCluster(
            n_workers=0,
            processes=True,
            host=LOOPBACK,
            dashboard_address=PRIVATE_DASHBOARD,
            security=_own_security(config),  # other users of the machine can reach loopback too
            **local_options(config),
        )


@contextmanager
def _children_ignore_ctrl_c() -> Iterator[None]:
    """A terminal sends Ctrl-C to the workers too, which would each print a traceback and be restarted.

    The cluster's thread inherits the signal mask set here, and so does every worker that it ever spawns.
    """
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # Starting it clears the mask, so that must happen first.
    previous = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def jobqueue_options(config: ClusterConfig) -> dict[str, Any]:
    """The arguments of SLURMCluster or PBSCluster."""
    options: dict[str, Any] = QUIET | config.options
    # dask-jobqueue would pass over the site's values once we give ours.
    scheduler_options = jobqueue_setting(config, "scheduler_options") or {}
    arguments = jobqueue_setting(config, "worker_extra_args") or jobqueue_setting(config, "extra") or []
    options["scheduler_options"] = {"dashboard_address": PRIVATE_DASHBOARD, **scheduler_options}
    preloads = ["--preload", tls_errors.__name__, "--preload-nanny", tls_errors.__name__]
    options["worker_extra_args"] = [*preloads, "--dashboard-address", PRIVATE_DASHBOARD, *arguments]
    # Our kernels release the GIL, and Dask replaces a lost job only if that held a single worker.
    options.setdefault("processes", 1)
    options["security"] = _own_security(config)
    return options


def jobqueue_setting(config: ClusterConfig, name: str) -> Any:
    """From `options`, or else from Dask's configuration, such as a site's jobqueue.yaml."""
    section = config.options.get("config_name") or config.type
    return dask.config.get(f"jobqueue.{section}.{name}", None, override_with=config.options.get(name))


def _own_security(config: ClusterConfig) -> Security | None:
    """For a cluster that we start. By default a key is made for this run alone."""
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


def launcher(config: ClusterConfig) -> Any:
    """The class that starts a type of cluster in LAUNCHERS."""
    module, name, extra = LAUNCHERS[config.type]
    try:
        return getattr(importlib.import_module(module), name)
    except ImportError as error:
        raise InputError(f"{name} is not installed ({error}); install disco-dist with its [{extra}] extra.") from None
