"""A loss's second derivatives in a rule's `Rule.vector`, whole or in factors."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import attrs
import numpy as np
from scipy.linalg import cho_factor, cho_solve

from oracles.arrays import Floats
from sqlearn.learners.robust.rule import Flipping, Rule

Solver: TypeAlias = Callable[[Floats], Floats]


@attrs.frozen
class Freedom:
    """Which parameters may move."""

    flipping: Flipping
    scale_only: bool = False
    """Whether the weights must keep their proportions, and so the boundary its place."""

    def of_odds(self, count: int) -> Floats:
        """A column for each way in which the odds may move."""
        if self.flipping == "class-conditional":
            return np.eye(count)
        return np.ones((count, 1 if self.flipping == "uniform" else 0))


class Curvature(Protocol):
    def solver(self, prior: Floats, freedom: Freedom, rule: Rule) -> Solver:
        """From a gradient to Newton's step, with ``prior`` added to the diagonal."""

    def determined(self, ridge: float) -> float:
        """How many slopes the data settle, rather than the ridge."""


@attrs.frozen(eq=False)
class WholeCurvature:
    matrix: Floats
    shape: tuple[int, ...]
    """Of the weights."""

    def solver(self, prior: Floats, freedom: Freedom, rule: Rule) -> Solver:
        count, precision = rule.weights.size, self.matrix + np.diag(prior)
        odds = freedom.of_odds(rule.odds.size)

        def reduced(full: Floats) -> Floats:
            weights = rule.weights.reshape(1, -1) @ full[:count] if freedom.scale_only else None
            return np.concatenate(
                [full[:count] if weights is None else weights, odds.T @ full[count:]]
            )

        factor = _factor(reduced(reduced(precision).T))

        def solve(gradient: Floats) -> Floats:
            step = cho_solve(factor, reduced(gradient), check_finite=False)
            moved = 1 if freedom.scale_only else count
            weights = step[0] * rule.weights.ravel() if freedom.scale_only else step[:count]
            return np.concatenate([weights, odds @ step[moved:]])

        return solve

    def determined(self, ridge: float) -> float:
        slopes = np.ones(self.shape)
        slopes[:, -1] = 0
        count, prior = slopes.size, ridge * np.maximum(slopes.ravel(), 1e-6)
        factor = _factor(self.matrix[:count, :count] + np.diag(prior))
        return float(slopes.ravel() @ (1 - ridge * cho_solve(factor, np.eye(count)).diagonal()))


def _factor(matrix: Floats) -> tuple[Floats, bool]:
    """Cholesky's. Rounding, or an oracle's tolerance, can leave a matrix that needs lifting."""
    lifted = matrix + np.diag(1e-12 * np.abs(matrix.diagonal()) + 1e-30)
    try:
        factor: tuple[Floats, bool] = cho_factor(lifted, check_finite=False)
    except np.linalg.LinAlgError:
        values = np.linalg.eigvalsh(lifted)
        factor = cho_factor(lifted + (1e-12 * values[-1] - 2 * values[0]) * np.eye(len(matrix)))
    return factor


class FactoredCurvature:
    """A matrix for the classes times one for the features, and a diagonal for the odds.

    It costs no more than a two-class Hessian. The descent's memory makes up for what it leaves out.
    """

    def __init__(self, classes: Floats, features: Floats, odds: Floats) -> None:
        self._total = max(float(features[-1, -1]), 1e-300)
        # About the features' weighted mean, intercepts are independent of slopes.
        self._mean = features[-1, :-1] / self._total
        spread = features[:-1, :-1] / self._total - np.outer(self._mean, self._mean)
        by_class, self._class_axes = np.linalg.eigh(classes)
        by_feature, self._feature_axes = np.linalg.eigh(spread)
        self._values = np.outer(np.maximum(by_class, 0), np.append(np.maximum(by_feature, 0), 1))
        self._classes, self._features, self._odds = classes, features, odds

    def solver(self, prior: Floats, freedom: Freedom, rule: Rule) -> Solver:
        count, w = rule.weights.size, rule.weights
        values = self._values + prior[:count].reshape(w.shape) + 1e-6 * self._values.max()
        along = float(np.sum(self._classes @ w @ self._features * w)) / self._total
        along += float(prior[:count] @ np.square(w).ravel())
        odds = self._odds + prior[count:]

        def of_weights(gradient: Floats) -> Floats:
            if freedom.scale_only:
                return np.asarray(w * np.sum(w * gradient) / along)
            slopes = (gradient[:, :-1] - np.outer(gradient[:, -1], self._mean)) @ self._feature_axes
            turned = self._class_axes.T @ np.column_stack([slopes, gradient[:, -1]])
            step = self._class_axes @ (turned / values)
            slopes = step[:, :-1] @ self._feature_axes.T
            return np.column_stack([slopes, step[:, -1] - slopes @ self._mean])

        def solve(gradient: Floats) -> Floats:
            by_odds = gradient[count:] / odds
            if freedom.flipping != "class-conditional":
                by_odds[:] = gradient[count:].sum() / odds.sum() * (freedom.flipping == "uniform")
            return np.append(of_weights(gradient[:count].reshape(w.shape)), by_odds)

        return solve

    def determined(self, ridge: float) -> float:
        return float(np.sum(self._values[:, :-1] / (self._values[:, :-1] + ridge)))
