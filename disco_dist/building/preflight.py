"""Find workers and devices that cannot do the job, before any work starts."""

import os
import tempfile
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import xxhash

from disco_dist.errors import InputError, RunError, logger
from disco_dist.execution.process import retried
from disco_dist.execution.resources import active_client, ask, holding_a_worker, measure, reachable
from disco_dist.execution.runner import Runner
from disco_dist.inputs import PointSource
from disco_dist.lazy import distributed
from disco_dist.options import Options, with_defaults
from disco_dist.sparse_rows import as_fields
from disco_dist.storage.records import WORK
from disco_dist.storage.stored_records import StoredRecords
from disco_dist.version import __version__

PREFLIGHT = f"{WORK}/preflight"
NO_SCRATCH = (
    "the points do not fit in this process, and the workers share no folder with it; pass scratch= with a shared "
    'folder or a URL such as "s3://bucket/scratch".'
)


def where_to_run(options: Options, points: object) -> Options:
    """The options, but for threads if the only client is an active one whose workers share no folder with us."""
    is_told = any(given is not None for given in (options["client"], options["store"], options["scratch"]))
    if is_told or not (client := active_client(None)):
        return options
    with tempfile.NamedTemporaryFile(prefix="disco-dist-") as mark, holding_a_worker(client):
        if Runner(client).all_agree(partial(os.path.exists, mark.name)):
            return options
    # A Dask array would be fetched before the plan could refuse it.
    if getattr(points, "nbytes", 0) > measure(None, options["memory_limit"]).memory:
        raise RunError(NO_SCRATCH)
    logger.warning("Running in this process, since the workers share no folder with it; to use them, pass scratch=.")
    return with_defaults(options, client=False)


def check_versions(client: "distributed.Client") -> None:
    # Nested, so that it is sent by value and runs on a worker that lacks the package.
    def installed_version() -> str:
        try:
            from disco_dist.version import __version__ as version
        except ImportError:
            return "no disco-dist"
        return f"disco-dist {version}"

    answers = ask(client, installed_version, tries_all=True)
    for worker in sorted(client.nthreads().keys() - reachable(client).keys()):
        logger.warning("Worker %s cannot be reached; going on without it.", worker)
    for worker, found in answers.items():
        if found != f"disco-dist {__version__}":
            raise RunError(
                f"worker {worker} has {found}, but this process runs {__version__}; install the same on all."
            )


def check_device(device: str | None, client: "distributed.Client | None") -> None:
    """Refuse a device that a process which runs tasks cannot use."""
    if device not in (None, "cpu"):
        probe = partial(_device_problem, device)
        for worker, problem in ({"": probe()} if client is None else ask(client, probe)).items():
            if problem:
                raise InputError(f"device={device!r} cannot be used{worker and f' on worker {worker}'}: {problem}.")


def _device_problem(device: str) -> str:
    try:
        import torch

        torch.ones(1, dtype=torch.float64, device=device).item()
    except ImportError:
        return "PyTorch is missing; install disco-dist[gpu]"
    except (AssertionError, RuntimeError, TypeError) as error:
        return str(error).partition("\n")[0].rstrip(".")
    return ""


def check_access(client: "distributed.Client", records: StoredRecords, source: PointSource) -> None:
    """Leaves a mark among the checkpoints, which goes with them."""
    mark = partial(records.write, name := f"{PREFLIGHT}/{uuid.uuid4().hex}", {"mark": np.ones(1)})
    expected = records.together(mark, partial(retried, partial(_first_rows, source)))[1]
    for worker, answer in ask(client, partial(_look, records, name, source)).items():
        sees_store, first_rows = answer if isinstance(answer, list | tuple) else (True, None)
        if not sees_store:
            raise RunError(
                f"worker {worker} cannot see {records.root}; put the tree (--tree, store=) or the scratch folder "
                "(--scratch, scratch=) on storage that all workers share."
            )
        if first_rows != expected:
            raise RunError(f"worker {worker} cannot see the points; put them on storage that all workers share.")


def _look(records: StoredRecords, name: str, source: PointSource) -> list[Any]:
    def attempt(look: Callable[[], Any]) -> Any:
        with suppress(Exception):  # each file system has its own errors for a path that is not there
            return retried(look)

    looks: list[Callable[[], Any]] = [lambda: bool(records.read(name, "mark")), partial(_first_rows, source)]
    return list(records.each(attempt, looks))


def _first_rows(source: PointSource) -> bytes:
    """A hash of the first rows, since Zarr reads chunks that a worker cannot see as zeros."""
    rows = source.read(0, min(source.shape[0], source.chunk_rows, 1024))
    return xxhash.xxh3_64_digest(as_fields(rows)["points"].tobytes())
