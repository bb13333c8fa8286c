"""What a row's gaps say of its label, beyond what its values say."""

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, frozen_floats


@attrs.frozen
class GapOffsets:
    """Additions to the log odds, against a score that describes the average row."""

    hidden: tuple[float, ...]
    """For hiding each feature. 0 for one that the fitted rows always or never showed."""
    base: float
    """To which those are added."""
    complete: float
    """For a row that hides none of them: ``base``, as far as such rows were seen."""

    def __attrs_post_init__(self) -> None:
        frozen_floats([self.base, self.complete, *self.hidden], "The gap offsets", ndim=1)

    def of(self, gaps: Bools) -> Floats:
        """For each row. One that shows nothing was never fitted, and gets none."""
        hidden = np.array(self.hidden)
        offsets = np.where(
            gaps[:, hidden != 0].any(axis=1), self.base + gaps @ hidden, self.complete
        )
        return np.where(gaps.all(axis=1), 0, offsets)
