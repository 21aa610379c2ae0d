"""The command line, with a fault at a chosen point of its work, so that no test depends on timing.

Run it as `python -m tests.support.tripwire ARGUMENTS`. Spawned workers import it too, and so carry the same wire.
TRIPWIRE holds a JSON object: the `fault` strikes once, right after the Zarr array or checkpoint whose path matches
`pattern` is begun for the `count`-th time. Every record that is finished goes into `folder`/journal.
"""

import json
import os
import re
import signal
import time
from pathlib import Path

import zarr

from disco_dist.building import plan
from disco_dist.cli.main import main
from disco_dist.execution.resources import current_worker
from disco_dist.inputs import limits
from disco_dist.kernels import threads
from disco_dist.storage.stored_records import StoredRecords

WIRE = json.loads(os.environ["TRIPWIRE"])
FOLDER = Path(WIRE["folder"])
if WIRE["tiny_pieces"]:
    limits.MOST_ROWS_HELD, plan.AMPLE_PIECE = 2, 1


def note(file, line):
    with (FOLDER / file).open("a") as notes:
        notes.write(f"{line}\n")
    return (FOLDER / file).read_text().splitlines()


def touch(path):
    if not re.search(WIRE["pattern"], path) or len(note("touches", path)) < WIRE["count"]:
        return
    try:
        (FOLDER / "tripped").touch(exist_ok=False)
    except FileExistsError:
        return
    match WIRE["fault"]:
        case "kill this worker":
            # Tasks here take milliseconds, so let the news of the earlier ones reach the coordinator first.
            for _ in range(500):
                time.sleep(0.02 * bool(current_worker().data))
            os.kill(os.getpid(), signal.SIGKILL)
        case "wait":
            while not (FOLDER / "released").exists():
                time.sleep(0.02)
            return
        case "Ctrl-C":
            os.killpg(0, signal.SIGINT)
        case "SIGTERM to all":
            os.killpg(0, signal.SIGTERM)
        case name:
            os.kill(os.getsid(0), getattr(signal, name))  # The command leads its session.
    while True:  # A long task, which the run must end rather than wait for.
        threads.stop_if_asked()
        time.sleep(0.02)


def wired(write, create_array):
    def write_record(records, name, *contents, **hints):
        if name.startswith("work"):
            touch(name)
        write(records, name, *contents, **hints)
        note("journal", name)

    def create(store, **options):
        array = create_array(store, **options)
        touch(str(store))
        return array

    return write_record, create


StoredRecords.write, zarr.create_array = wired(StoredRecords.write, zarr.create_array)

if __name__ == "__main__":
    main()
