"""What the coordinator tells the tasks of one Borůvka round."""

from dataclasses import dataclass, replace

import numpy as np

from disco_dist.arrays import Array, Floats, Indices
from disco_dist.kernels.codes import look_up
from disco_dist.storage.records import WORK, Records

TITLE = "Borůvka rounds"
FORESTS = f"{WORK}/forests"
DOUBTS = f"{WORK}/doubts"  # of a search that could not prove all its edges: their likely effect on a score
QUESTIONS = f"{WORK}/questions"


@dataclass(frozen=True)
class Round:
    records: Records
    questions: Records  # the same, or else ones in memory, which travel with each task
    number: int
    narrowed: str = ""  # the record of limits that replace the announced ones

    def announce(self, first_fragment: Array, component: Indices, limits: Floats, sizes: Array) -> None:
        arrays = {"first_fragment": first_fragment, "component": component, "limits": limits, "sizes": sizes}
        self.questions.write(f"{QUESTIONS}/{self.number}", arrays)

    def limits(self) -> Floats:
        """Per component, the weight that an edge must beat. Negative for one that sits the round out."""
        return self.questions.view(self.narrowed or f"{QUESTIONS}/{self.number}", "limits")[0].copy()

    def with_limits(self, step: int, limits: Floats) -> Round:
        self.questions.write(name := f"{QUESTIONS}/{self.number}-{step}", {"limits": limits})
        return replace(self, narrowed=name)

    def sizes(self) -> Array:
        """Per component, its number of points."""
        return self.questions.read(f"{QUESTIONS}/{self.number}", "sizes")[0]

    def components(self, block: int) -> Indices:
        first_fragment, component = self.questions.view(f"{QUESTIONS}/{self.number}", "first_fragment", "component")
        return look_up(component[first_fragment[block] :], self.records.view(f"{FORESTS}/{block}", "fragment")[0])

    def components_at(self, block: Array, fragment: Indices) -> Indices:
        """The components of points from several blocks."""
        first_fragment, component = self.questions.view(f"{QUESTIONS}/{self.number}", "first_fragment", "component")
        return np.asarray(component[first_fragment[block] + fragment])

    def bounds(self, block: int) -> Floats:
        """Per point, a weight below which none of its edges is unknown."""
        return self.records.view(f"{FORESTS}/{block}", "bound")[0]
