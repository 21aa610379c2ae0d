"""From the user's choice of where to run to a Dask client, and back to nothing left running."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask.config
from dask.utils import parse_timedelta

from disco_dist.deploy.cluster_config import ClusterConfig, choose_cluster
from disco_dist.errors import InputError, RunError, logger
from disco_dist.execution.resources import Resources, asking_for_a_worker, measure, of_workers, parse_limit
from disco_dist.lazy import distributed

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
def connect(**choice: Any) -> "Iterator[distributed.Client | None]":
    """Yield a client whose workers are up, or None for threads. The arguments are those of `choose_cluster`."""
    if (config := choose_cluster(**choice)) is None:
        yield None
        return
    from distributed.comm.core import CommClosedError

    from disco_dist.deploy.cluster_types import open_client

    with configured(config), ExitStack() as started:
        started.callback(logging.disable, logging.root.manager.disable)
        try:
            with _blaming_options(config):
                client = open_client(config, started)
            if config.type == "scheduler":
                started.enter_context(asking_for_a_worker(client))
            _wait_for_workers(client, config)
            client.subscribe_topic("all", _report_lost_worker)
            try:
                yield client
            except Exception as error:  # a closed stream, a cancelled future or a closed client: whichever came next
                if client.status == "running" and not isinstance(error, CommClosedError):
                    raise
                raise RunError(
                    "Lost the connection to the scheduler. "
                    "With a stored tree, the same command continues once it is back."
                ) from error
        finally:
            # Closing a busy cluster logs every broken connection, which would bury the reason why the run ended.
            logging.disable(logging.CRITICAL)


def expected_resources(*, memory_limit: str | None = None, **choice: Any) -> Resources:
    """What `measure` would find after `connect` with these arguments. Nothing is started or submitted."""
    if (config := choose_cluster(memory_limit=memory_limit, **choice)) is None:
        return measure(None, memory_limit)
    from disco_dist.deploy.cluster_types import expected_workers

    with configured(config), _blaming_options(config):
        return of_workers(expected_workers(config), None if memory_limit is None else parse_limit(memory_limit))


def configured(config: ClusterConfig) -> dask.config.set:
    """Dask's configuration for a run: the cluster file's, then the user's own, then our defaults."""
    theirs = dask.config.collect()
    unset = {key: value for key, value in DASK_DEFAULTS.items() if dask.config.get(key, ..., theirs) is ...}
    return dask.config.set(unset | _flattened(config.dask))


def _flattened(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Settings under dotted keys, since dask.config.set would replace a whole section with a nested mapping."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= _flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


@contextmanager
def _blaming_options(config: ClusterConfig) -> Iterator[None]:
    """Report the arguments that a library refuses as bad input."""
    try:
        yield
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        where = f"{config.type} cluster" if config.address is None else f"scheduler at {config.address}"
        raise InputError(f"The options of the {where} are not valid: {error}") from error


def _wait_for_workers(client: "distributed.Client", config: ClusterConfig) -> None:
    if config.type != "local":
        logger.info("Waiting up to %s for %d worker(s)", config.wait, config.workers)
    try:
        client.wait_for_workers(config.workers, timeout=parse_timedelta(config.wait))
    except TimeoutError:
        # A busy queue should cost time, not the night's run: workers that arrive later still take tasks.
        if not (present := len(client.nthreads())):
            raise RunError(
                f"No worker joined within {config.wait}. Look at the queue and the workers' logs, "
                "or raise 'wait' in the cluster file."
            ) from None
        logger.warning("Only %d of %d workers joined in %s; starting with those", present, config.workers, config.wait)


def _report_lost_worker(event: tuple[float, dict[str, Any]]) -> None:
    _, details = event
    if details.get("action") == "remove-worker" and not details.get("expected"):
        logger.warning("Lost worker %s; its unfinished tasks will run again", details["worker"])
