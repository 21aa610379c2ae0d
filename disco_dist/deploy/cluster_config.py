"""The user's choice of where to run, from flags or a cluster file, checked without starting anything."""

import importlib
import os
from contextlib import suppress
from typing import Any, Literal, Self

from dask.utils import parse_bytes, parse_timedelta
from pydantic import Field, PositiveInt, ValidationInfo, field_validator, model_validator

from disco_dist.deploy.yaml_settings import PathOrUrl, Section, read_settings
from disco_dist.errors import InputError
from disco_dist.execution.resources import parse_limit

# Below this an idle worker is paused or killed by its nanny, so the cluster would never come up.
LEAST_WORKER_MEMORY = "200MB"
# By type of cluster: the module and name of the class that takes its `options`, and our extra that installs it.
CLASSES = {
    "local": ("distributed", "LocalCluster", None),
    "scheduler": ("distributed", "Client", None),
    "slurm": ("dask_jobqueue", "SLURMCluster", "jobqueue"),
    "pbs": ("dask_jobqueue", "PBSCluster", "jobqueue"),
    "kubernetes": ("dask_kubernetes.operator", "KubeCluster", "kubernetes"),
}


class Certificates(Section):
    """The PEM files of TLS. Every role that we start presents the same certificate."""

    ca_file: PathOrUrl
    cert: PathOrUrl
    key: PathOrUrl | None = None  # by default it is in `cert`


class ClusterConfig(Section):
    """The keys of a cluster file."""

    type: Literal["local", "slurm", "pbs", "kubernetes", "scheduler"]
    workers: PositiveInt = 1
    wait: str = "10 minutes"
    address: str | None = None
    tls: Certificates | Literal[False] | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    dask: dict[str, Any] = Field(default_factory=dict)

    @field_validator("tls", mode="plain")
    @classmethod
    def _certificates_or_switch(cls, tls: Any, info: ValidationInfo) -> Any:
        # Left to pydantic, one mistake would be reported once for each member of the union.
        if tls is None or isinstance(tls, bool):
            return False if tls is False else None
        return Certificates.model_validate(tls, context=info.context)

    @field_validator("wait")
    @classmethod
    def _is_duration(cls, wait: str) -> str:
        with suppress(ValueError, KeyError, IndexError):
            if parse_timedelta(wait) > 0:
                return wait
        raise ValueError("give a duration such as '90s' or '2 hours'")

    @model_validator(mode="after")
    def _fits_the_type(self) -> Self:
        if (self.type == "scheduler") != (self.address is not None):
            raise ValueError("'address' and 'type: scheduler' go together")
        for option, key in {"n_workers": "workers", "security": "tls", "protocol": "tls"}.items():
            if option in self.options:
                raise ValueError(f"options.{option} follows from the key {key!r}; set that instead")
        if self.type == "local":
            scheduler_options = self.options.get("scheduler_kwargs") or {}
            for option in ("host", "ip", "interface", "dashboard_address", "worker_dashboard_address", "processes"):
                if option in self.options or option in scheduler_options:
                    raise ValueError(f"options.{option} cannot be set: a local cluster is processes on loopback")
            if "memory_limit" in self.options:
                worker_memory(self.options["memory_limit"])
        if self.type == "kubernetes" and self.tls is not False:
            raise ValueError(
                "KubeCluster cannot use TLS. Create the cluster from a manifest and join it with 'type: scheduler', "
                "as cluster_configs/kubernetes.yaml does, or accept an open scheduler with 'tls: false'"
            )
        # Imported now, since a library adds its defaults to Dask's configuration, which a run saves and restores.
        self.dask_class()
        return self

    def dask_class(self) -> Any:
        module, name, extra = CLASSES[self.type]
        try:
            return getattr(importlib.import_module(module), name)
        except ImportError as error:
            raise InputError(f"{name} is not installed ({error}); install disco-dist's [{extra}] extra.") from None


def choose_cluster(
    *,
    workers: int | None = None,
    memory_limit: str | None = None,
    scheduler: str | None = None,
    cluster: str | os.PathLike[str] | None = None,
) -> ClusterConfig | None:
    """The cluster that the flags of these names stand for, as in docs/reference/clusters.md. None means threads."""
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


def worker_memory(limit: str | int) -> int:
    """A worker's memory limit in bytes."""
    if (size := parse_limit(limit)) < parse_bytes(LEAST_WORKER_MEMORY):
        raise InputError(
            f"The memory limit {limit} is less than the {LEAST_WORKER_MEMORY} that a worker needs just to start; "
            "raise it, for example to 2GB."
        )
    return size
