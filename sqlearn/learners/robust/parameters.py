"""What is fitted: a rule, in a frame that also says how much each row counts."""

import functools
import math
from typing import Literal, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Bools, Floats
from sqlearn.losses.two_class import LEAST_FLIP

TRIMMED_AT = 3.0
_MANY_COLUMNS = 64
_LEAST_VARIANCE = 1e-12  # Of a mean square: below this, a variance is rounding error.
Flipping: TypeAlias = Literal["none", "uniform", "class-conditional"]
LEAST_ODDS, MOST_ODDS = math.log(LEAST_FLIP), 3.0


def within(z: Floats, lengths: Floats, centre: Floats, size: float) -> Bools:
    """Which rows, of these `Frame.lengths`, lie in the ball whose squared radius is ``size``."""
    return lengths - 2 * (z @ centre) < size + 1 - float(centre @ centre)


@attrs.frozen(eq=False)
class Frame:
    """Features less their ``centre``, over their ``scale``.

    A row whose squared length there is above ``reach`` counts in inverse proportion to it, so no
    row has more than a bounded pull. Rows within a ball, the hole, do not count at all.
    """

    centre: Floats
    scale: Floats
    hole: Floats
    hole_size: float = 0.0
    """The squared radius."""
    reach: float = 1.0

    @classmethod
    def of_moments(cls, mean: Floats, variance: Floats) -> "Frame":
        scale = np.sqrt(np.maximum(variance, _LEAST_VARIANCE * mean**2))
        return cls(mean, np.where(scale > 0, scale, 1), np.zeros(len(mean)))

    def packed(self) -> Floats:
        return np.concatenate([self.centre, self.scale, self.hole, [self.hole_size, self.reach]])

    @classmethod
    def unpacked(cls, numbers: Floats) -> "Frame":
        centre, scale, hole = numbers[:-2].reshape(3, -1)
        return cls(centre, scale, hole, float(numbers[-2]), float(numbers[-1]))

    def standardised(self, x: Floats) -> Floats:
        if not isinstance(x, np.ndarray):  # A backend's symbols.
            return (x - self.centre) * (1 / self.scale)
        # Arithmetic on few columns is faster along them.
        z = np.subtract(x, self.centre, order="F" if x.shape[1] < _MANY_COLUMNS else "K")
        return np.multiply(z, 1 / self.scale, out=z)

    def lengths(self, z: Floats) -> Floats:
        """Squared, with the intercept's 1 included."""
        if isinstance(z, np.ndarray):  # Spares an array as large as z.
            return np.asarray(np.einsum("ij,ij->i", z, z) + 1)
        return (z * z) @ np.ones(len(self.centre)) + 1

    def weights(self, z: Floats) -> Floats:
        lengths = self.lengths(z)
        weights = np.minimum(self.reach / lengths, 1)
        if self.hole_size:
            return np.where(within(z, lengths, self.hole, self.hole_size), 0.0, weights)
        return weights

    def trimmed(self, share: Floats, first: Floats, second: Floats) -> "Frame | None":
        """From each feature's moments over its values within `TRIMMED_AT`: a frame in which wild
        values no longer set the scale, or None if they never did."""
        mean, square = first / np.maximum(share, 1e-9), second / np.maximum(share, 1e-9)
        variance = square - mean**2
        narrow = variance < 1 / 16
        resolved = narrow & (variance > _LEAST_VARIANCE * square)
        # A rare 0/1 column has no spread left. Moving its centre once shows that it is one.
        moved = resolved | (narrow & (square > 1e-16))
        if not moved.any():
            return None
        centre = self.centre + np.where(moved, mean, 0) * self.scale
        scale = self.scale * np.sqrt(np.where(resolved, variance, 1))
        return attrs.evolve(self, centre=centre, scale=scale)

    def in_features(self, weights: Floats) -> tuple[Floats, Floats]:
        """The slopes and intercepts, in the user's units, of rows of weights in this frame."""
        slopes = weights[:, :-1] / self.scale
        return slopes, weights[:, -1] - slopes @ self.centre


@attrs.frozen(eq=False)
class Rule:
    """Scores that are linear in a `Frame`, and how labels flip."""

    weights: Floats
    """A row for each class, with the intercept last. Two classes have one row: the log odds."""
    odds: Floats
    """A row for each true class: the log odds of each other label against the right one."""

    @classmethod
    def blank(cls, dimension: int, classes: int) -> "Rule":
        weights = np.zeros((1 if classes == 2 else classes, dimension + 1))
        return cls(weights, np.full((classes, classes - 1), LEAST_ODDS))

    @property
    def vector(self) -> Floats:
        return np.concatenate([self.weights.ravel(), self.odds.ravel()])

    def at(self, vector: Floats) -> "Rule":
        """A rule of the same shape, from the first numbers of ``vector``."""
        weights, odds = vector[: self.weights.size], vector[self.weights.size :][: self.odds.size]
        odds = np.clip(odds, LEAST_ODDS, MOST_ODDS)
        return Rule(weights.reshape(self.weights.shape), odds.reshape(self.odds.shape))

    @property
    def classes(self) -> int:
        return len(self.odds)

    @property
    def class_weights(self) -> Floats:
        """A row for each class, even if there are two."""
        return np.vstack([-self.weights, self.weights]) / 2 if self.classes == 2 else self.weights

    @property
    def size(self) -> float:
        """The squared length of the slopes."""
        return float(np.square(self.weights[:, :-1]).sum())

    @functools.cached_property
    def transition(self) -> Floats:
        matrix = np.ones((self.classes, self.classes))
        matrix[off_diagonal(self.classes)] = np.exp(self.odds).ravel()
        return np.asarray(matrix / matrix.sum(axis=1, keepdims=True))

    def scaled(self, factor: float) -> "Rule":
        return Rule(self.weights * factor, self.odds)

    def flipping_at(self, rate: float) -> "Rule":
        """The same scores, with uniform flips."""
        odds = max(rate / (1 - rate) / (self.classes - 1), LEAST_FLIP)
        return Rule(self.weights, np.full(self.odds.shape, math.log(odds)))


def off_diagonal(classes: int) -> np.ndarray:
    return ~np.eye(classes, dtype=np.bool_)
