"""Which classic indices there are, and when they are exact, estimated or undefined."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from disco_dist.blocks import Blocks
from disco_dist.comparison.dbcv import dbcv
from disco_dist.comparison.dispersion import calinski_harabasz, davies_bouldin
from disco_dist.comparison.members import Value, staged
from disco_dist.comparison.pairwise import silhouette_and_dunn
from disco_dist.errors import InputError
from disco_dist.execution.runner import Runner
from disco_dist.inputs import Labels
from disco_dist.storage.scratch import Scratch

CLASSIC_INDICES = ("silhouette", "calinski_harabasz", "dunn", "davies_bouldin", "dbcv")
QUADRATIC_INDICES = {"dunn": "Dunn", "dbcv": "DBCV"}
QUADRATIC_LIMIT = 50_000  # clustered points


@dataclass(frozen=True)
class Classic:
    indices: Sequence[str]
    allow_quadratic: bool
    sample_size: int

    def check_cost(self, name: str, labels: Labels) -> None:
        if "davies_bouldin" in self.indices and not self.allow_quadratic and len(labels.names) > QUADRATIC_LIMIT:
            raise InputError(
                f"{name} has {len(labels.names):,} clusters, and Davies-Bouldin compares every pair; past "
                f"{QUADRATIC_LIMIT:,}, pass allow_quadratic=True (--allow-quadratic) to go ahead, or leave it out."
            )
        index = next((index for index in self.indices if index in QUADRATIC_INDICES), None)
        if index is None or self.allow_quadratic or len(labels.names) < 2:
            return
        if (count := int((np.asarray(labels.codes) >= 0).sum())) > QUADRATIC_LIMIT:
            raise InputError(
                f"{name} has {count:,} clustered points, so {QUADRATIC_INDICES[index]} would measure {count**2:.1e} "
                f"distances; past {QUADRATIC_LIMIT:,} points, pass allow_quadratic=True (--allow-quadratic) to go "
                f"ahead, or leave {index} out."
            )

    def measure(self, blocks: Blocks, labels: Labels, runner: Runner, scratch: Scratch) -> dict[str, Value]:
        if len(labels.names) < 2 or not self.indices:
            return dict.fromkeys(self.indices, Value(math.nan, "fewer than two clusters"))
        found: dict[str, Value] = {}
        with staged(blocks, labels, runner, scratch) as members:
            if "silhouette" in self.indices or "dunn" in self.indices:
                exact = self.allow_quadratic or members.count <= QUADRATIC_LIMIT
                found |= silhouette_and_dunn(members, runner, None if exact else self.sample_size)
            if "calinski_harabasz" in self.indices:
                found["calinski_harabasz"] = calinski_harabasz(members, runner)
            if "davies_bouldin" in self.indices:
                found["davies_bouldin"] = davies_bouldin(members, runner)
            if "dbcv" in self.indices:
                found["dbcv"] = dbcv(members, runner)
        return {index: found[index] for index in self.indices}
