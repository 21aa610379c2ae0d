"""Running commands as a user would, and watching what they leave behind."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

PROJECT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
# Only a hang reaches this; the first run may have to compile kernels on a busy machine.
PATIENCE = 300


def environment(**extra):
    return {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", **{k: str(v) for k, v in extra.items()}}


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


@contextmanager
def background(*command, env=None, cwd=None, **streams):
    """A process in a session of its own, like a terminal's job. Nothing of it outlives the block."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    arguments = [str(part) for part in command]
    with subprocess.Popen(
        arguments, env=env or environment(), cwd=cwd, text=True, start_new_session=True, **streams
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finish(process):
    stdout, stderr = process.communicate(timeout=PATIENCE)
    wait_until(lambda: not survivors(process), "every process of the command to end")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def run(*command, status=0, **options):
    with background(*command, **options) as process:
        result = finish(process)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def survivors(process):
    """The living processes of the session that `process` leads, orphans included."""
    found = []
    for other in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getsid(other.pid) == process.pid and other.status() != psutil.STATUS_ZOMBIE:
                found.append(other)
    return found


def listening_hosts(processes):
    sockets = [each for process in processes for each in process.net_connections()]
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def write_yaml(path, **content):
    path.write_text(yaml.safe_dump(json.loads(json.dumps(content, default=str)), sort_keys=False))
    return path
