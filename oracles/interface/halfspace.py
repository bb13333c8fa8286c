"""Linear threshold functions."""

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, by_value, frozen_floats


def _finite_weights(values: ArrayLike) -> Floats:
    return frozen_floats(values, "weights", ndim=1)


def _finite_threshold(value: float) -> float:
    return float(frozen_floats(value, "threshold", ndim=0))


@attrs.frozen
class Halfspace:
    """Label 1 where ``weights @ x > threshold``. Zero weights give a constant."""

    weights: Floats = attrs.field(converter=_finite_weights, eq=by_value, hash=False)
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
