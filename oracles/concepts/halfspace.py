"""Linear threshold functions."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, array_field, frozen_floats


def _finite_threshold(value: float) -> float:
    return float(frozen_floats(value, "threshold", ndim=0))


@attrs.frozen
class Halfspace:
    """Label 1 where ``weights @ x > threshold``. Zero weights give a constant."""

    weights: Floats = array_field("weights", ndim=1)
    threshold: float = attrs.field(default=0.0, converter=_finite_threshold)

    @property
    def dimension(self) -> int:
        return len(self.weights)

    def margin(self, x: ArrayLike) -> Floats:
        """``weights @ x - threshold`` for each row."""
        rows = np.asarray(x, dtype=np.float64)
        if rows.shape[-1:] != self.weights.shape:
            raise ValueError(
                f"x has shape {rows.shape}, but this halfspace needs rows of "
                f"{self.dimension} values."
            )
        margins: Floats = rows @ self.weights - self.threshold
        if np.isnan(margins).any():
            raise ValueError(
                "x holds NaN, but a halfspace needs every coordinate. "
                "FragmentClassifier predicts from incomplete rows."
            )
        return margins

    def predict(self, x: ArrayLike) -> Ints:
        return (self.margin(x) > 0).astype(np.int64)
