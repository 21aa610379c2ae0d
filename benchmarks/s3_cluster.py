"""A real S3 server and Dask workers that share no folder, on a network of their own. Needs root and iproute2."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import fsspec
import psutil

from benchmarks import s3_proxy

HOST, SCHEDULER = "10.77.0.1", "tcp://10.77.0.1:8786"
INSIDE = "DISCO_BENCHMARK_NAMESPACE"
SERVERS = {
    "weed": "-dir={} -ip=127.0.0.1 -s3 -master.telemetry=false -master.volumeSizeLimitMB=4000 -volume.max=100",
    "minio": "{} --address=127.0.0.1:8333 --console-address=127.0.0.1:8334",
}
BIN = Path(sys.executable).parent


def enter_namespaces():
    """Run this program again where it has its own network, mounts and processes, which all end with it."""
    if INSIDE not in os.environ:
        os.environ[INSIDE] = "1"
        command = ["unshare", "--net", "--mount-proc", "--pid", "--kill-child", sys.executable, *sys.orig_argv[1:]]
        os.execvp(command[0], command)
    shell(f"mount -t tmpfs own /run; ip link set lo up; ip link add hub up type bridge; ip addr add {HOST}/24 dev hub")


def shell(script):
    subprocess.run(["sh", "-ec", script], check=True)


@contextmanager
def running(*command, **options):
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def s3_server(program, folder):
    """SeaweedFS or MinIO behind a proxy, with the bucket `runs`. Later processes find it by their environment."""
    folder.mkdir()
    flags = SERVERS[program.name].format(folder).split()
    os.environ.update(MINIO_ROOT_USER="benchmark", MINIO_ROOT_PASSWORD="benchmark", MINIO_UPDATE="off")
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(AWS_ACCESS_KEY_ID="benchmark", AWS_SECRET_ACCESS_KEY="benchmark", AWS_DEFAULT_REGION="us-east-1")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull)
    with running(program, "server", *flags, cwd=folder) as server, s3_proxy.serving(HOST, ("127.0.0.1", 8333)) as proxy:
        os.environ["AWS_ENDPOINT_URL"], proxy.process = proxy.url, psutil.Process(server.pid)
        while subprocess.run(["ss", "-Hltn", "sport = :8333"], capture_output=True).stdout == b"":
            time.sleep(0.2)
        fsspec.filesystem("s3").mkdir("runs")
        yield proxy


@contextmanager
def workers(count, private, memory="4GB"):
    """A scheduler, and one-thread workers in the namespaces host0, host1 and so on, each with its own `private`."""
    import dask
    from distributed import Client

    from disco_dist.deploy.cluster import DASK_DEFAULTS

    dask.config.set(
        {key: value for key, value in DASK_DEFAULTS.items() if not key.endswith("_")}, config=(nested := {})
    )
    environment = os.environ | {"DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(nested)}
    environment |= {key.rpartition(".")[2]: str(value) for key, value in DASK_DEFAULTS.items() if key.endswith("_")}
    with ExitStack() as stack:
        stack.enter_context(running(BIN / "dask", "scheduler", f"--host={HOST}", "--no-dashboard", env=environment))
        processes = []
        for number in range(count):
            name, address = f"host{number}", f"10.77.0.{10 + number}"
            shell(
                f"ip netns add {name}; ip link add {name} master hub up type veth peer name own netns {name};"
                f"ip -n {name} addr add {address}/24 dev own; ip -n {name} link set own up; ip -n {name} link set lo up"
            )
            stack.callback(shell, f"ip link del {name}; ip netns del {name}")
            hidden = "ip", "netns", "exec", name, "sh", "-c", 'mount -t tmpfs own "$0" && exec "$@"', private
            flags = f"--host={address} --nthreads=1 --memory-limit={memory} --no-nanny --no-dashboard".split()
            processes.append(
                stack.enter_context(running(*hidden, BIN / "dask", "worker", SCHEDULER, *flags, env=environment))
            )
        with Client(SCHEDULER, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(count, timeout=120)
        yield processes
