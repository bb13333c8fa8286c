"""The parameters that are fitted."""

import functools
import math
from typing import Literal, TypeAlias

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.losses.two_class import LEAST_FLIP

Flipping: TypeAlias = Literal["none", "uniform", "class-conditional"]
LEAST_ODDS, MOST_ODDS = math.log(LEAST_FLIP), 3.0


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
