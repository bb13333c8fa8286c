"""The uniform distribution on a line segment."""

import attrs
import numpy as np

from oracles.arrays import Floats, array_field
from oracles.distributions.box import uniform_weight
from oracles.interface import ROUNDING, Answer
from oracles.interface.inputs.distribution import Conditional, Distribution, check_dimension


@attrs.frozen(slots=False)
class Segment(Distribution):
    """``start + t * (end - start)``, with t uniform on [0, 1]."""

    start: Floats = array_field("start", ndim=1)
    end: Floats = array_field("end", ndim=1)

    def __attrs_post_init__(self) -> None:
        check_dimension(len(self.start))
        if self.start.shape != self.end.shape:
            raise ValueError(f"start={self.start} and end={self.end} must have the same length.")

    @property
    def direction(self) -> Floats:
        return self.end - self.start

    @property
    def mean(self) -> Floats:
        return (self.start + self.end) / 2

    @property
    def covariance(self) -> Floats:
        return np.outer(self.direction, self.direction) / 12

    @property
    def unit_dimension(self) -> int:
        return 1

    def from_unit_cube(self, u: Floats) -> Floats:
        return self.start + u * self.direction

    def marginal_weight(self, coordinate: int, values: Floats) -> tuple[Floats, Floats]:
        low, high = sorted([self.start[coordinate], self.end[coordinate]])
        return uniform_weight(low, high, values)

    def _halfspace_disagreement(self, weights: Floats, thresholds: Floats) -> Answer:
        first, last = self._positive_part(weights, thresholds)
        return Answer((last - first).sum() - 2 * max(last.min() - first.max(), 0), ROUNDING)

    _has_positive_below = True

    def _positive_below(
        self, weights: Floats, thresholds: Floats, coordinate: int, edges: Floats
    ) -> Answer:
        first, last = self._positive_part(weights, thresholds)
        low, high = self._positive_part(-np.eye(1, self.dimension, coordinate), -edges)
        overlap = np.minimum.outer(last, high) - np.maximum.outer(first, low)
        return Answer(np.maximum(overlap, 0), ROUNDING)

    def _positive_given(
        self, weights: Floats, thresholds: Floats, coordinate: int, values: Floats
    ) -> Conditional:
        if self.direction[coordinate] == 0:
            first, last = self._positive_part(weights, thresholds)
            return Conditional.within(np.outer(last - first, np.ones(len(values))), ROUNDING)
        positions = (values - self.start[coordinate]) / self.direction[coordinate]
        margins = np.outer(weights @ self.direction, positions)
        margins += (weights @ self.start - thresholds)[:, None]
        return Conditional.within((margins > 0).astype(np.float64), ROUNDING)

    def _positive_part(self, weights: Floats, thresholds: Floats) -> tuple[Floats, Floats]:
        """The interval of t that each halfspace labels 1."""
        margins, slopes = weights @ self.start - thresholds, weights @ self.direction
        with np.errstate(over="ignore"):
            crossing = np.clip(-margins / np.where(slopes == 0, 1, slopes), 0, 1)
        crossing = np.where(slopes == 0, margins <= 0, crossing)
        return np.where(slopes >= 0, crossing, 0), np.where(slopes >= 0, 1, crossing)
