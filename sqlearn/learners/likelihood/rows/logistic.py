"""Logistic regression on complete rows: maximum likelihood, with Wald's intervals."""

import functools
import math
from collections.abc import Callable, Sequence

import attrs
import numpy as np
from scipy.special import logit

from oracles.arrays import Bools, Floats
from sqlearn.cells.calibrating import calibration_shift
from sqlearn.cells.score import NORMAL_95
from sqlearn.learners.likelihood.intervals import PRIOR_DISCOUNT
from sqlearn.learners.likelihood.population import Population
from sqlearn.learners.likelihood.prior import smoothing_penalties
from sqlearn.learners.likelihood.rows.family import RowQueries, RowSums, Sum
from sqlearn.learners.solver import minimise

SEPARATION_RIDGE = 0.1
"""Keeps weights finite where the labels can be separated: a prior SD of about 3 in log odds."""
MANY_ROWS = 2**16
"""Beyond this, a pass is worth saving."""
_SHORT_STEP = 2e-3
"""In log odds. What is left after such a step is of the order of its square."""
_LEAST_GAIN = 1e-8
_SMOOTHING_ROUNDS = 6
_RUNAWAY_STEP, _RUNAWAY_ERROR = 0.05, 30.0


@attrs.frozen(eq=False)
class Logistic:
    coefficients: Floats
    limits: Floats
    """The low and the high end for each of the design's contrasts."""
    separated: Bools
    """For each contrast, whether the likelihood keeps rising as it grows."""
    converged: bool


@attrs.frozen(slots=False, eq=False)
class _Point:
    """As the solver sees it. Steps are in the span of ``axes``, where the rows vary."""

    rows: RowQueries
    sums: RowSums
    axes: Floats
    ridges: Floats
    passed: list[RowSums]
    """Every pass so far, shared among the points."""
    bends: Floats | float = 0.0
    """The penalty on curves, which adds to the ``ridges``."""

    @property
    def penalties(self) -> Floats:
        return self.ridges + self.bends

    @property
    def value(self) -> float:
        return self.sums.deviance + float(self.penalties @ self.sums.parameters**2)

    @property
    def resolution(self) -> float:
        if self.rows.counted[0] > MANY_ROWS and np.abs(self.step).max() < _SHORT_STEP:
            return math.inf
        return math.inf if self.separates else _LEAST_GAIN

    @property
    def separates(self) -> bool:
        """A row on the wrong side would add at least 2 ln 2 to the deviance."""
        return self.sums.deviance < 0.1 and not self.ridges.any()

    @property
    def is_held_by_bends(self) -> bool:
        """Whether a curve all but separates the labels, so that only its penalty limits it."""
        return bool(2 * np.sum(self.bends * self.sums.parameters**2) > self.sums.deviance)

    def quadratic(self) -> tuple[Floats, Floats]:
        precision = self.axes.T @ (self.sums.information + np.diag(self.penalties)) @ self.axes
        precision += 1e-15 * np.eye(len(precision))  # Far from the boundary, rows weigh nothing.
        return precision, (self.sums.score - self.penalties * self.sums.parameters) @ self.axes

    def constraints(self) -> tuple[Floats, Floats]:
        return np.empty((0, self.axes.shape[1])), np.empty(0)

    def trial(self, step: Floats) -> tuple[float, Callable[[], "_Point"]]:
        sums = self.rows.sums(Sum.LOGISTIC, self.sums.parameters + self.axes @ step)
        self.passed.append(sums)
        there = attrs.evolve(self, sums=sums)
        return there.value, lambda: there

    @functools.cached_property
    def step(self) -> Floats:
        return np.asarray(self.axes @ np.linalg.solve(*self.quadratic()))

    def errors(self, contrasts: Floats) -> Floats:
        along = contrasts @ self.axes
        variances = np.einsum("ij,ji->i", along, np.linalg.solve(self.quadratic()[0], along.T))
        return np.asarray(np.sqrt(np.abs(variances)))


def _minimum(point: _Point, curves: Sequence[Floats]) -> tuple[_Point, bool]:
    """With curves, fitting alternates with choosing their penalties until those stay put."""
    if not curves:
        return minimise(point)
    for rounds in range(_SMOOTHING_ROUNDS):
        sums, last = point.sums, point.bends
        # The floor keeps collinear columns solvable.
        precision = sums.information + np.diag(
            point.ridges + 1e-9 * sums.information[-1, -1] + 1e-9
        )
        pull = sums.score + sums.information @ sums.parameters
        bends = smoothing_penalties(curves, precision, pull)
        point, converged = minimise(attrs.evolve(point, bends=bends))
        if rounds and np.allclose(bends, last, rtol=0.3):
            break
    return point, converged


def fit_logistic(rows: RowQueries, population: Population) -> Logistic:
    """Newton's method takes about three passes from the start that the cells give.

    Under separation its steps stay long while their gain vanishes. The fit is then repeated with a
    weak ridge, and the weights that ran away get open ends.
    """
    contrasts, first = population.design.contrasts(), rows.sums(Sum.LOGISTIC, _start(population))
    if first.deviance > 2 * math.log(2) * rows.counted[0]:  # Worse than a coin, as outliers can be.
        first = rows.sums(Sum.LOGISTIC, 0 * first.parameters)
    axes, undetermined = _varying(first.information, contrasts)
    passed = [first]
    curves = population.design.curves
    end, converged = _minimum(_Point(rows, first, axes, np.zeros(len(axes)), passed), curves)
    separated, sides = np.zeros(len(contrasts), dtype=bool), np.zeros((len(contrasts), 2), bool)
    if (perfect := end.separates or end.is_held_by_bends) or np.abs(end.step).max() > _RUNAWAY_STEP:
        separated = (perfect | (end.errors(contrasts) > _RUNAWAY_ERROR)) & ~undetermined
        sides = separated[:, None] & (np.outer(contrasts @ end.sums.parameters, [-1, 1]) > 0)
        ridges = np.append([SEPARATION_RIDGE] * len(contrasts), 0)
        near = min(passed, key=lambda sums: sums.deviance + ridges @ sums.parameters**2)
        end, converged = _minimum(_Point(rows, near, np.eye(len(axes)), ridges, passed), curves)
        if perfect:  # A weight whose sign is in doubt can grow either way.
            scores = contrasts @ end.sums.parameters / np.maximum(end.errors(contrasts), 1e-300)
            sides[separated & (np.abs(scores) < NORMAL_95)] = True
    coefficients = end.sums.parameters + end.step * converged
    # As in a fit to cells, intervals lean on a wider prior for the bends.
    end = attrs.evolve(end, bends=end.bends / PRIOR_DISCOUNT)
    centre = end.sums.parameters + end.step * converged
    radii = NORMAL_95 * np.outer(end.errors(contrasts), [-1, 1])
    limits = (contrasts @ centre)[:, None] + radii
    limits = np.where(sides | undetermined[:, None], [-math.inf, math.inf], limits)
    return Logistic(coefficients, limits, separated, converged)


def _varying(information: Floats, contrasts: Floats) -> tuple[Floats, Bools]:
    """Axes of unit information for the directions that move some row's log odds; and whether each
    contrast can change along the others."""
    scales = np.sqrt(np.maximum(information.diagonal(), 1e-12 * information[-1, -1]))
    variances, axes = np.linalg.eigh(information / np.outer(scales, scales))
    varies, scaled = variances > 1e-11, contrasts / scales
    free = np.linalg.norm(scaled @ axes[:, ~varies], axis=1) > 1e-5 * np.linalg.norm(scaled, axis=1)
    return axes[:, varies] / np.sqrt(variances[varies]) / scales[:, None], free


def _start(population: Population) -> Floats:
    """Fisher's discriminant, from each feature's label rates and the inputs' covariance."""
    tables, rows, design = population.tables, population.rows, population.design
    rate, means = tables.pooled_rate, rows.cells.means(rows.design[:, :-1])
    with_label = np.zeros(design.width)
    for partition, cells, size in zip(tables.partitions, tables.slices, tables.sizes, strict=True):
        part = design.parts[partition.focus[0]][1]
        excess = tables.positives[cells] - rate * tables.totals[cells]
        with_label[part] = excess @ means[cells, part] / size
    covariance = population.column_covariance + 0.01 * np.eye(design.width)
    slopes = np.linalg.solve(covariance, with_label)
    slopes /= max(rate * (1 - rate) - float(slopes @ with_label), rate * (1 - rate) / 4)
    log_odds, weights = rows.design[:, :-1] @ slopes, rows.cells.weights
    return np.append(slopes, logit(rate) + calibration_shift(log_odds + logit(rate), weights, rate))
