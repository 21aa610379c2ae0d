"""What a cluster file says: which of Dask's cluster classes to use, and that class's own arguments."""

from typing import Any, Literal, Self

from dask.utils import parse_timedelta
from pydantic import Field, PositiveInt, ValidationInfo, field_validator, model_validator

from disco_dist.deploy.yaml_settings import PathOrUrl, Section
from disco_dist.execution.resources import worker_memory


class Certificates(Section):
    """PEM files. Every role that we start presents the same certificate."""

    ca_file: PathOrUrl
    cert: PathOrUrl
    key: PathOrUrl | None = None  # by default it is in `cert`


class ClusterConfig(Section):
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
        try:
            if parse_timedelta(wait) > 0:
                return wait
        except (ValueError, KeyError, IndexError):
            pass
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
        return self
