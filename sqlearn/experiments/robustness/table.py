"""A user's labelled rows, both as they were given and as numbers."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Floats, Ints


@attrs.frozen(eq=False)
class LabelledTable:
    rows: Any
    """What a classifier is fitted to: the user's own array or frame."""
    x: Floats
    """The same rows as numbers, with NaN for a gap. Noise models and SQ learners read these."""
    y: Ints
    classes: NDArray[Any]
    """The user's label for each value of `y`."""

    @classmethod
    def of(cls, X: Any, y: Any) -> "LabelledTable":
        classes, codes = np.unique(y, return_inverse=True)
        return cls(X, np.asarray(X, dtype=np.float64), codes, classes)

    def __getitem__(self, places: Ints) -> "LabelledTable":
        return LabelledTable(self.x[places], self.x[places], self.y[places], self.classes)

    @property
    def filled(self) -> Floats:
        """`x`, with each gap at its column's mean."""
        return np.where(np.isnan(self.x), np.nanmean(self.x, axis=0), self.x)

    def replaced(self, x: Floats, y: Ints) -> "LabelledTable":
        return LabelledTable(x, x, y, self.classes)
