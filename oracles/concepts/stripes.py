"""Labels that alternate along one direction."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, array_field
from oracles.interface.halfspace import Halfspace


@attrs.frozen
class Stripes:
    """Label 1 where ``direction @ x`` is above an odd number of ``edges``."""

    direction: Floats = array_field("direction", ndim=1)
    edges: Floats = array_field("edges", ndim=1)

    def predict(self, x: ArrayLike) -> Ints:
        return np.searchsorted(np.sort(self.edges), Halfspace(self.direction).margin(x)) % 2
