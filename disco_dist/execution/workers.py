"""Calling a function on every worker, beside the tasks."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from distributed import Client

# Each further try would wait for Dask's timeout again, so only the start of a build makes one.
_unreachable: "WeakKeyDictionary[Client, set[str]]" = WeakKeyDictionary()


def reachable(client: "Client") -> dict[str, int]:
    """The threads of each worker, without those that have failed to answer while another did."""
    threads: dict[str, int] = client.nthreads()
    return {worker: threads[worker] for worker in sorted(threads.keys() - _unreachable.get(client, set()))} or threads


def only_these(client: "Client") -> list[str] | None:
    """The workers that may take tasks, or None for all. Dask would wait for ever to fetch from one out of reach."""
    return list(reachable(client)) if _unreachable.get(client) else None


def ask(client: "Client", call: Callable[[], Any], tries_all: bool = False) -> dict[str, Any]:
    """The answer of each worker that can be reached, or the error that the call has raised there."""

    # Nested, so that it is sent by value and runs on a worker that lacks the package.
    async def answer() -> Any:
        try:
            return await asyncio.to_thread(call)  # a worker whose event loop waited would miss its heartbeats
        except Exception as error:
            return RuntimeError(repr(error))

    answers: dict[str, Any] = client.run(answer, workers=None if tries_all else only_these(client), on_error="return")
    lost = {worker for worker, found in answers.items() if isinstance(found, OSError)}
    _unreachable[client] = (_unreachable.get(client, set()) - answers.keys()) | lost
    return {worker: found for worker, found in answers.items() if worker not in lost}
