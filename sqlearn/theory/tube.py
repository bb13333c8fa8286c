"""The building block of the family that needs 1 / epsilon**4 fragments."""

import math

import attrs
import numpy as np
from scipy.special import ndtr, ndtri

from oracles.arrays import Floats, array_field
from oracles.concepts import Concept, Halfspace
from oracles.distributions import Conditional, Distribution
from oracles.distributions.gaussian import normal_density
from oracles.interface import ROUNDING, Answer, Partition

AXIS = np.array([1, 1, 1]) / math.sqrt(3)
PLANE = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])

# Gauss-Chebyshev quadrature for one coordinate of the unit disc; exact to rounding up to radius 1.
_ANGLES = np.pi * np.arange(1, 17) / 17
_CHORDS, _CHORD_SHARES = np.cos(_ANGLES), 2 * np.sin(_ANGLES) ** 2 / 17


@attrs.frozen(slots=False)
class Tube(Distribution):
    """A uniform disc in `PLANE`, plus a standard normal step along `AXIS`.

    Halfspaces whose boundary misses the tube have closed forms; others take the numerical path.
    """

    radius: float = attrs.field(validator=[attrs.validators.gt(0), attrs.validators.le(1)])
    centre: Floats = array_field("centre", ndim=1)
    """In the coordinates of `PLANE`."""

    @property
    def mean(self) -> Floats:
        return np.asarray(self.centre @ PLANE)

    @property
    def covariance(self) -> Floats:
        return np.asarray(np.outer(AXIS, AXIS) + PLANE.T @ PLANE * self.radius**2 / 4)

    def from_unit_cube(self, u: Floats) -> Floats:
        angle, length = 2 * np.pi * u[:, 0], self.radius * np.sqrt(u[:, 1:2])
        disc = length * np.column_stack([np.cos(angle), np.sin(angle)])
        return np.asarray(self.mean + disc @ PLANE + np.outer(ndtri(u[:, 2]), AXIS))

    def marginal_weight(self, coordinate: int, values: Floats) -> tuple[Floats, Floats]:
        bells = normal_density(self._scores(coordinate, values))
        return np.zeros(len(values)), bells @ _CHORD_SHARES / AXIS[coordinate]

    def disagreement(self, a: Concept, b: Concept, *, tolerance: float | None = None) -> Answer:
        first, second = self._label(a), self._label(b)
        if first is None or second is None:
            return super().disagreement(a, b, tolerance=tolerance)
        return Answer(first != second, ROUNDING)

    def label_cells(
        self, concept: Concept, partition: Partition, *, tolerance: float | None = None
    ) -> Answer:
        label = self._label(concept)
        if label is None or len(partition.focus) > 1:
            return super().label_cells(concept, partition, tolerance=tolerance)
        below = ndtr(self._scores(partition.focus[0], partition.edges[0])) @ _CHORD_SHARES
        masses = np.maximum(np.diff(below, prepend=0, append=1), 0)
        return Answer(np.outer(masses, [not label, label]), ROUNDING)

    def _positive_given(
        self, weights: Floats, thresholds: Floats, coordinate: int, values: Floats
    ) -> Conditional:
        labels = [self._label(Halfspace(w, t)) for w, t in zip(weights, thresholds, strict=True)]
        if None in labels:
            return super()._positive_given(weights, thresholds, coordinate, values)
        return Conditional.within(np.outer(np.array(labels, float), np.ones(len(values))), ROUNDING)

    def _label(self, concept: Concept) -> bool | None:
        """The label of the whole tube, if it has just one."""
        if not isinstance(concept, Halfspace):
            return None
        margin, reach = float(concept.margin(self.mean)), np.linalg.norm(PLANE @ concept.weights)
        # No mass that a double can hold lies 40 deviations along the axis.
        clear = abs(margin) >= self.radius * reach + 40 * abs(concept.weights @ AXIS)
        return margin > 0 if clear else None

    def _scores(self, coordinate: int, values: Floats) -> Floats:
        """The normal step that gives each value, from each chord of the disc."""
        chords = self.mean[coordinate] + self.radius * math.hypot(*PLANE[:, coordinate]) * _CHORDS
        return np.asarray((values[:, None] - chords) / AXIS[coordinate])
