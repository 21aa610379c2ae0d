"""Find workers that cannot do the job, before any work starts."""

import time
import uuid
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from disco_dist.errors import RunError
from disco_dist.execution.process import retried
from disco_dist.execution.runner import off_the_loop
from disco_dist.inputs import PointSource
from disco_dist.sparse_rows import as_fields
from disco_dist.storage.records import WORK, StoredRecords
from disco_dist.version import __version__

if TYPE_CHECKING:
    from distributed import Client

PREFLIGHT = f"{WORK}/preflight"


def check_versions(client: "Client") -> None:
    # Nested, so that it is sent by value and runs on a worker that lacks the package.
    def installed_version() -> str:
        try:
            from disco_dist.version import __version__ as version
        except ImportError:
            return "no disco-dist"
        return f"disco-dist {version}"

    for worker, found in client.run(installed_version).items():
        if found != f"disco-dist {__version__}":
            raise RunError(
                f"worker {worker} has {found}, but this process runs {__version__}; install the same on all."
            )


def check_access(client: "Client", records: StoredRecords, source: PointSource) -> None:
    records.write(name := f"{PREFLIGHT}/{uuid.uuid4().hex}", {"mark": np.ones(1)})
    answers = client.run(off_the_loop, partial(_look, records, name, source), on_error="ignore")
    records.remove(PREFLIGHT)
    expected = _first_rows(source)
    for worker, (sees_store, first_rows) in answers.items():
        if not sees_store:
            raise RunError(
                f"worker {worker} cannot see {records.root}; put the tree (--tree) or the scratch folder (--scratch) "
                "on storage that all workers share."
            )
        if first_rows != expected:
            raise RunError(f"worker {worker} cannot see the points; put them on storage that all workers share.")


def _look(records: StoredRecords, name: str, source: PointSource) -> tuple[bool, bytes | None]:
    try:
        retried(lambda: records.read(name, "mark"), time.sleep)
    except Exception:  # each file system has its own errors for a path that is not there
        return False, None
    try:
        return True, retried(lambda: _first_rows(source), time.sleep)
    except Exception:
        return True, None


def _first_rows(source: PointSource) -> bytes:
    """A hash of the first rows, since Zarr reads chunks that a worker cannot see as zeros."""
    rows = source.read(0, min(source.shape[0], source.chunk_rows, 1024))
    return xxhash.xxh3_64_digest(as_fields(rows)["points"].tobytes())
