"""A loss about one rule: its value, and its derivatives in `Rule.vector`, whole or in factors.

They are read from the means of `statistics`. Totals are over all the rows.
"""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

import attrs
import numpy as np
from scipy.linalg import block_diag, cho_factor, cho_solve

from oracles.arrays import Floats
from oracles.interface import Query
from sqlearn.learners.robust import statistics
from sqlearn.learners.robust.parameters import Flipping, Rule, off_diagonal
from sqlearn.learners.robust.rounds import Rounds

Solver: TypeAlias = Callable[[Floats], Floats]
_MOST_WHOLE_PARAMETERS = 450
_CONTRAST = (0.04, 0.5)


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


@attrs.frozen(eq=False)
class Measurement:
    rule: Rule
    value: float
    gradient: Floats
    curvature: Curvature | None
    contrast: float
    """For the sigmoid loss, its curvature over the logistic loss's: about 1/2 where the labels
    near the boundary are clean, and 0 where they are coin flips."""


def curvature_period(rule: Rule) -> int:
    """For how many steps one curvature serves, given what a new one costs."""
    if rule.classes == 2:
        return 1
    return 3 if _is_small(rule) else 20


def measure(
    rounds: Rounds, rules: Sequence[Rule], *, sigmoid: bool, curved: bool
) -> list[Measurement]:
    """One round. With ``curved``, the first rule gets its curvature."""
    if rules[0].classes == 2:
        answers = rounds.ask([rounds.member(statistics.two_class_loss, r, sigmoid) for r in rules])
        pairs = zip(rules, answers, strict=True)
        return [_two_class(rule, rounds.rows * means, sigmoid) for rule, means in pairs]
    queries = [rounds.member(statistics.many_class_loss, rule, sigmoid) for rule in rules]
    queries += _curvature_queries(rounds, rules[0]) if curved else []
    totals = [rounds.rows * means for means in rounds.ask(queries)]
    return [
        _many_class(rule, totals[index], [] if index else totals[len(rules) :], sigmoid)
        for index, rule in enumerate(rules)
    ]


def _contrast(true: float, logistic: float) -> float:
    return float(np.clip(true / max(logistic, 1e-300), *_CONTRAST))


def _two_class(rule: Rule, totals: Floats, sigmoid: bool) -> Measurement:
    count, contrast = rule.weights.size, 0.5
    gradient, matrix = totals[:-3, -3], totals[:-3, :-3]
    if sigmoid:
        contrast = _contrast(totals[count - 1, count], totals[count - 1, count - 1])
        gradient = np.append(gradient[:count], [0, 0])
        matrix = block_diag(contrast * matrix[:count, :count], np.eye(2))
    curvature = WholeCurvature((matrix + matrix.T) / 2, rule.weights.shape)
    return Measurement(rule, float(totals[-2, -1]), gradient, curvature, contrast)


def _is_small(rule: Rule) -> bool:
    return rule.weights.size + rule.odds.size <= _MOST_WHOLE_PARAMETERS


def _curvature_queries(rounds: Rounds, rule: Rule) -> list[Query]:
    if _is_small(rule):
        return [rounds.member(statistics.many_class_curvature, rule)]
    factors = statistics.class_curvature, statistics.feature_curvature
    return [rounds.member(statistic, rule) for statistic in factors]


def _many_class(rule: Rule, totals: Floats, curved: list[Floats], sigmoid: bool) -> Measurement:
    (classes, width), flips = rule.weights.shape, rule.transition
    value, true, logistic = totals[-3:, width - 1]
    # The examples of each true class that got each label, as the rule would share them out.
    counts = totals[classes : 2 * classes, width:] - totals[:classes, width:]
    expected = np.maximum(counts.sum(axis=1, keepdims=True), 0) * flips
    by_odds = (expected - counts)[off_diagonal(classes)] * (not sigmoid)
    gradient = np.append(totals[:classes, :width], by_odds)
    contrast, curvature = _contrast(true, logistic) if sigmoid else 0.5, None
    if curved:
        odds = np.maximum(expected * (1 - flips), counts / 2)[off_diagonal(classes)]
        curvature = _curvature(rule, curved, odds, contrast if sigmoid else 1)
    return Measurement(rule, float(value), gradient, curvature, contrast)


def _curvature(rule: Rule, totals: list[Floats], odds: Floats, factor: float) -> Curvature:
    classes, width = rule.weights.shape
    if not _is_small(rule):
        return FactoredCurvature(factor * totals[0][_triangle(classes)], totals[1], odds)
    blocks = totals[0][_triangle(classes)[:, None, :, None], _triangle(width)[None, :, None, :]]
    matrix = factor * blocks.reshape(classes * width, -1)
    return WholeCurvature(block_diag(matrix, np.diag(odds)), rule.weights.shape)


def _triangle(size: int) -> np.ndarray:
    """The place of each entry of a symmetric matrix in the list of its upper triangle."""
    places, (rows, columns) = np.zeros((size, size), dtype=np.int64), np.triu_indices(size)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    return places
