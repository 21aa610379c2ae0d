"""What the coordinator tells the tasks of one Borůvka round."""

from dataclasses import dataclass

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.edges import look_up
from disco_dist.stages.job import Job
from disco_dist.storage.records import WORK

TITLE = "Borůvka rounds"
QUESTIONS = f"{WORK}/questions"


@dataclass(frozen=True)
class Round:
    job: Job
    number: int

    def announce(self, first_fragment: Array, component: Indices, limits: Floats) -> None:
        self.job.records.write(
            f"{QUESTIONS}/{self.number}", {"first_fragment": first_fragment, "component": component, "limits": limits}
        )

    def _announced(self) -> tuple[Array, ...]:
        return self.job.records.view(f"{QUESTIONS}/{self.number}", "first_fragment", "component", "limits")

    def limits(self) -> Floats:
        """Per component, the weight that an edge must beat. Negative for one that sits the round out."""
        return self._announced()[2].copy()

    def components(self, block: int) -> Indices:
        first_fragment, component, _ = self._announced()
        return look_up(component[first_fragment[block] :], self.job.fragments(block))
