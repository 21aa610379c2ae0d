"""From the user's choice of where to run to a Dask client, and back to nothing left running."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import dask.config
from dask.utils import parse_timedelta

from disco_dist.deploy.cluster_config import ClusterConfig
from disco_dist.deploy.yaml_settings import read_settings
from disco_dist.errors import InputError, RunError
from disco_dist.execution.resources import asking_for_a_worker, worker_memory

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

DASK_DEFAULTS = {
    "distributed.worker.preload": ["disco_dist.deploy.tls_errors"],
    # Dask's own setting makes malloc return every large array to the system, and the page faults cost a sixth of a run.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 64 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 16 << 20,
    "distributed.worker.profile.enabled": False,  # it cannot see into compiled kernels
    # Every process would otherwise wake some fifty times a second, on cores that the tasks need.
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.scheduler.no-workers-timeout": "1h",
}


@contextmanager
def connect(
    *,
    workers: int | None = None,
    memory_limit: str | None = None,
    scheduler: str | None = None,
    cluster: str | os.PathLike[str] | None = None,
) -> "Iterator[Client | None]":
    """A client whose workers are up, or None when the run is to use threads in this process.

    Parameters
    ----------
    workers
        Start this many worker processes on this machine, listening on loopback only, with TLS.
    memory_limit
        Memory for each of those workers, such as "2GB". By default they share the machine's equally.
    scheduler
        The address of a running scheduler, which is left running.
    cluster
        A cluster file, such as those in cluster_configs/.
    """
    config = choose_cluster(workers=workers, memory_limit=memory_limit, scheduler=scheduler, cluster=cluster)
    if config is None:
        yield None
        return
    with configured(config), ExitStack() as started:
        try:
            if config.type == "scheduler":
                client = join(config, started)
                started.enter_context(asking_for_a_worker(client))
            else:
                client = _start(config, started)
            _wait_for_workers(client, config)
            client.subscribe_topic("all", _report_lost_worker)
            with _explain_lost_scheduler(client):
                yield client
        finally:
            with _silence_dask():
                started.close()


def choose_cluster(
    *, workers: int | None, memory_limit: str | None, scheduler: str | None, cluster: str | os.PathLike[str] | None
) -> ClusterConfig | None:
    """Check the options of `connect` without starting anything."""
    choices = {"workers": workers, "scheduler": scheduler, "cluster": cluster}
    given = [name for name, value in choices.items() if value is not None]
    if len(given) > 1:
        raise InputError(f"{' and '.join(given)} each say where to run; give only one.")
    if workers is not None:
        if workers < 1:
            raise InputError(f"workers is {workers}; give at least 1, or leave it out to run in threads.")
        options = {} if memory_limit is None else {"memory_limit": worker_memory(memory_limit)}
        return ClusterConfig(type="local", workers=workers, options=options)
    if given and memory_limit is not None:
        raise InputError(f"A memory limit cannot be combined with {given[0]}: those workers have limits of their own.")
    if scheduler is not None:
        # Whoever types a tcp:// address has a scheduler that is open already; refusing would protect nothing.
        return ClusterConfig(type="scheduler", address=scheduler, tls=False)
    return None if cluster is None else read_settings(cluster, ClusterConfig)


def check_installed(config: ClusterConfig) -> None:
    """Refuse a type of cluster whose extra is missing."""
    from disco_dist.deploy.cluster_types import LAUNCHERS, launcher

    if config.type in LAUNCHERS:
        launcher(config)


def configured(config: ClusterConfig) -> dask.config.set:
    """Dask's configuration for a run: the cluster file's, then the user's own, then our defaults."""
    # First, since libraries add their defaults at import, and leaving this context would remove whole new sections.
    check_installed(config)
    theirs = dask.config.collect()
    unset = {key: value for key, value in DASK_DEFAULTS.items() if dask.config.get(key, ..., theirs) is ...}
    return dask.config.set(unset | _flattened(config.dask))


def _start(config: ClusterConfig, started: ExitStack) -> "Client":
    from distributed import Client

    from disco_dist.deploy.cluster_types import create_cluster

    try:
        cluster = create_cluster(config)
        started.callback(_close, cluster)
        client: Client = started.enter_context(Client(cluster))
        if config.type != "kubernetes":  # The operator has created those workers already.
            cluster.sync(_scale, cluster, config.workers)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"The options of the {config.type} cluster are not valid: {error}") from error
    except Exception as error:  # Each launcher fails in its own way: no sbatch, a refused job, no kubeconfig.
        raise RunError(f"The {config.type} cluster did not start: {error.__cause__ or error}") from error
    return client


async def _scale(cluster: Any, workers: int) -> None:
    from tornado.ioloop import PeriodicCallback

    cluster.scale(workers)
    await cluster  # Raises if a process or a job cannot be started, which scale() alone only logs.
    # Dask forgets a job that was pre-empted or ran out of time, but submits another only when asked to scale.
    seconds = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
    replace_lost = PeriodicCallback(lambda: cluster.scale(workers), 1000 * seconds)
    cluster.periodic_callbacks["replace-lost-workers"] = replace_lost  # The cluster stops these when it closes.
    replace_lost.start()


def _close(cluster: Any) -> None:
    from distributed.core import Status

    try:
        cluster.close()
    except AssertionError:
        # dask-jobqueue never marks a job closed. Dask trips over that last, with jobs and scheduler already gone.
        cluster.status = Status.closed
        cluster.close()


def join(config: ClusterConfig, started: ExitStack) -> "Client":
    """A client of a running scheduler, to be closed by `started`."""
    from distributed import Client

    from disco_dist.deploy.cluster_types import scheduler_security

    security = scheduler_security(config)
    try:
        client: Client = started.enter_context(Client(config.address, security=security, **config.options))
    except (TypeError, ValueError) as error:
        raise InputError(f"The options for the scheduler at {config.address} are not valid: {error}") from error
    except (OSError, RuntimeError) as error:
        raise RunError(
            f"Cannot reach a Dask scheduler at {config.address} ({error.__cause__ or error}). "
            "Check that it is running, the address, and that both sides use the same TLS authority."
        ) from error
    return client


def _wait_for_workers(client: "Client", config: ClusterConfig) -> None:
    if config.type != "local":
        logger.info("Waiting up to %s for %d worker(s)", config.wait, config.workers)
    try:
        client.wait_for_workers(config.workers, timeout=parse_timedelta(config.wait))
    except TimeoutError:
        # A busy queue should cost time, not the night's run: workers that arrive later still take tasks.
        present = len(client.nthreads())
        if not present:
            raise RunError(
                f"No worker joined within {config.wait}. Look at the queue and the workers' logs, "
                "or raise 'wait' in the cluster file."
            ) from None
        logger.warning(
            "Only %d of %d workers joined within %s; starting with those", present, config.workers, config.wait
        )


def _report_lost_worker(event: tuple[float, dict[str, Any]]) -> None:
    _, details = event
    if details.get("action") == "remove-worker" and not details.get("expected"):
        logger.warning("Lost worker %s; its unfinished tasks will run again", details["worker"])


@contextmanager
def _explain_lost_scheduler(client: "Client") -> Iterator[None]:
    from distributed.comm.core import CommClosedError

    try:
        yield
    except Exception as error:  # A closed stream, a cancelled future or a closed client: whichever call came next.
        if client.status == "running" and not isinstance(error, CommClosedError):
            raise
        raise RunError(
            "Lost the connection to the scheduler. With a stored tree, the same command continues once it is back."
        ) from error


def _flattened(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys, because dask.config.set would replace a whole section with a nested mapping."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


@contextmanager
def _silence_dask() -> Iterator[None]:
    """Closing a busy cluster logs every broken connection, which would bury the reason why the run ended."""
    previous = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        yield
    finally:
        logging.disable(previous)
