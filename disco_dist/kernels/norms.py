"""The two ways in which searches add up differences of coordinates."""

from typing import NamedTuple

import numpy as np

from disco_dist.arrays import Floats


class Norm(NamedTuple):
    """Searches compare reduced distances: sums of squared or of absolute differences, with no root taken.

    Kernels take a norm as an argument. Its methods are for the code around them.
    """

    is_squared: bool  # then matrix products can measure it

    def plain(self, reduced: Floats) -> Floats:
        """Lengths, for which the triangle inequality holds."""
        return np.sqrt(reduced) if self.is_squared else reduced

    def terms(self, differences: Floats) -> Floats:
        """What each difference adds to a reduced distance. This also undoes `plain`."""
        return np.square(differences) if self.is_squared else np.abs(differences)


SQUARED, ABSOLUTE = Norm(True), Norm(False)

# How the classic indices turn a sum over coordinates into a distance, up to a factor that their ratios do not see.
SUM, ROOT, SUM_OF_SQUARES, ARC = range(4)
