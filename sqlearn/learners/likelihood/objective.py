"""What a fit minimises, on the scale of a chi-squared statistic: the cells' loss and the prior."""

import functools
from collections.abc import Callable
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import attrs
import numpy as np
from scipy.special import xlogy

from oracles.arrays import Floats
from sqlearn.learners.likelihood.algebra import inverse
from sqlearn.learners.likelihood.model import CellModel, Prediction, flipped
from sqlearn.learners.likelihood.parameters import Space
from sqlearn.learners.likelihood.population import DesignRows
from sqlearn.learners.likelihood.prior import Prior, smoothing_penalties
from sqlearn.learners.solver import minimise

SETTLED = 0.02
"""A gain in chi-squared that is far below what the counts can resolve."""


@attrs.frozen(slots=False, eq=False)
class ReferenceNoise:
    """The part of the loss that is only the reference's sampling error.

    A sharp rule varies more within a cell than a soft one, so its cell means are noisier and it
    fits worse even when it is true. Left in, that would explain flipped labels as overlap whenever
    the fragments outnumber the reference, so the fit subtracts its expected value.
    """

    sample: DesignRows
    costs: Floats
    """The loss from a unit of variance within each cell, over its mass, for a one-row reference."""
    share: float
    """One over the reference's rows."""
    _known: WeakKeyDictionary[Prediction, Floats] = attrs.field(factory=WeakKeyDictionary)

    def expected(self, at: Prediction, less: Prediction | None = None) -> float:
        """In the loss of one prediction, or in the squared distance between two."""
        if not self.share:
            return 0.0
        deviations = self._deviations(at) - (0 if less is None else self._deviations(less))
        return self.share * float(np.vdot(self._row_costs * deviations, deviations))

    def descent(self, at: Prediction, space: Space) -> Floats:
        """Half the gradient of `expected`."""
        if not self.share:
            return np.zeros(len(at.parameters))
        design, risks = self.sample.design, self.sample.row_risks(at.coefficients)
        forces = np.einsum("ij,ij->i", self._row_costs, self._deviations(at))
        by_coefficient = at.signal * (forces * risks * (1 - risks)) @ design
        descent = space.by_parameters(by_coefficient, at.parameters)
        descent[len(at.coefficients) :] += forces @ space.noise.jacobian(risks)
        return np.asarray(self.share * descent)

    @functools.cached_property
    def _row_costs(self) -> Floats:
        return self.costs.take(self.sample.cells.cells) * self.sample.cells.weights[:, None]

    def _deviations(self, at: Prediction) -> Floats:
        if at not in self._known:
            rates = flipped(self.sample.row_risks(at.coefficients), at.flips)
            self._known[at] = self.sample.cells.deviations(rates)
        return self._known[at]


@attrs.frozen(eq=False)
class Deviance:
    """The binomial likelihood, as if the tables were independent and the inputs exact."""

    observed: Floats
    totals: Floats
    noise: None = None

    def value(self, at: Prediction) -> float:
        rates, seen, unseen = at.rates, self.observed, 1 - self.observed
        each = xlogy(seen, seen / rates) + xlogy(unseen, unseen / np.maximum(1 - rates, 1e-300))
        return float(2 * self.totals @ each)

    def whitened(self, rates: Floats, columns: Floats) -> Floats:
        """Columns of changes in the rates, in units that make the residuals standard."""
        variances = np.maximum(rates * (1 - rates), 1e-15)
        return np.asarray(columns * np.sqrt(self.totals / variances)[:, None])


@attrs.frozen(eq=False)
class Mahalanobis:
    """Generalised least squares."""

    observed: Floats
    combinations: Any
    """A sparse matrix that takes residuals to moments of unit variance."""
    factor: Floats
    """The lower Cholesky factor of the moments' correlations."""
    noise: ReferenceNoise

    def value(self, at: Prediction) -> float:
        residuals = self.whitened(at.rates, (self.observed - at.rates)[:, None])
        return float(np.sum(residuals**2)) - self.noise.expected(at)

    def whitened(self, rates: Floats, columns: Floats) -> Floats:
        from scipy.linalg import solve_triangular

        scaled = self.combinations @ columns
        return np.asarray(solve_triangular(self.factor, scaled, lower=True, check_finite=False))


class LikelihoodTerm(Protocol):
    """Minus twice the log likelihood of data that are independent of the cells, or a penalty."""

    def value(self, at: Prediction) -> float: ...

    def quadratic(self, at: Prediction, space: Space) -> tuple[Floats, Floats]:
        """Its information and its score, by the parameters (see `Space.coefficient_jacobian`)."""

    def excess_variance(self, at: Prediction, space: Space) -> Floats:
        """How far the covariance of that score exceeds the information."""


@attrs.frozen(eq=False)
class Objective:
    model: CellModel
    loss: Deviance | Mahalanobis
    terms: tuple[LikelihoodTerm, ...] = ()
    settled: float = SETTLED

    def value(self, at: Prediction) -> float:
        """Without the prior."""
        return self.loss.value(at) + sum(term.value(at) for term in self.terms)

    def minimum(
        self,
        at: Prediction,
        ridge: float,
        shape: Floats | None = None,
        jacobian: Floats | None = None,
    ) -> "Solution":
        """Starting ``at`` a prediction. Without a ``shape``, the ridge treats all slopes alike."""
        space = self.model.space
        shape = np.eye(space.width) if shape is None else shape
        prior = Prior(ridge, space, at.parameters, shape, space.noise.declared)
        solution, converged = minimise(self.expand(at, self.value(at), prior, jacobian))
        return attrs.evolve(solution, converged=converged)

    def expand(
        self, at: Prediction, misfit: float, prior: Prior, jacobian: Floats | None = None
    ) -> "Solution":
        """With the ridge moved toward the one that the counts favour."""
        loss, space = self.loss, self.model.space
        jacobian = self.model.jacobian(at) if jacobian is None else jacobian
        columns = loss.whitened(at.rates, np.column_stack([jacobian, loss.observed - at.rates]))
        whitened = columns[:, :-1]
        here = Solution(
            self,
            at,
            attrs.evolve(prior, at=at.parameters),
            misfit,
            rate_jacobian=jacobian,
            jacobian=whitened,
            information=whitened.T @ whitened,
            residuals=columns[:, -1],
            correction=loss.noise.descent(at, space)
            if loss.noise
            else np.zeros(len(at.parameters)),
            others=tuple(term.quadratic(at, space) for term in self.terms),
        )
        if space.curves:
            here = here.smoothed()
        # The ridge is judged from where the next step would lead if the noise were held.
        (precision, descent), rule = here.quadratic(), slice(space.width + 1)
        covariance = inverse(precision[rule, rule])
        ahead = at.parameters.copy()
        ahead[rule] += covariance @ descent[rule]
        slopes = space.nearest(ahead)[: space.width]
        return attrs.evolve(here, prior=here.prior.updated(slopes, covariance[:-1, :-1]))


@attrs.frozen(slots=False, eq=False)
class Solution:
    """The objective about one point, as the solver sees it."""

    objective: Objective
    prediction: Prediction
    prior: Prior
    misfit: float
    rate_jacobian: Floats
    jacobian: Floats
    """Whitened, as are the residuals."""
    information: Floats
    """``jacobian.T @ jacobian``."""
    residuals: Floats
    correction: Floats
    """What taking out the reference's noise adds to the descent."""
    others: tuple[tuple[Floats, Floats], ...]
    """The information and the score of each further term."""
    converged: bool = True

    @property
    def parameters(self) -> Floats:
        return self.prediction.parameters

    @property
    def space(self) -> Space:
        return self.objective.model.space

    @functools.cached_property
    def value(self) -> float:
        return self.misfit + self.prior.penalty(self.parameters)

    @property
    def resolution(self) -> float:
        of_cells = self.misfit - sum(term.value(self.prediction) for term in self.objective.terms)
        return self.objective.settled * max(1, of_cells / len(self.residuals))

    def beside_cells(self) -> tuple[Floats, Floats]:
        """The precision and the descent of the prior and the further terms."""
        precision, descent = self.prior.quadratic()
        for information, score in self.others:
            precision, descent = precision + information, descent + score
        return precision, descent

    def quadratic(self) -> tuple[Floats, Floats]:
        precision, descent = self.beside_cells()
        precision += self.information
        # This keeps exactly collinear columns solvable when the counts are exact.
        np.fill_diagonal(precision, precision.diagonal() * (1 + 1e-13))
        return precision, descent + self.residuals @ self.jacobian + self.correction

    def smoothed(self) -> "Solution":
        """With the penalty on bends that the counts favour, if the noise is held."""
        free = attrs.evolve(self, prior=attrs.evolve(self.prior, bends=0.0))
        (precision, descent), rule = free.quadratic(), slice(self.space.width + 1)
        pull = descent[rule] + precision[rule, rule] @ self.parameters[rule]
        bends = smoothing_penalties(self.space.curves, precision[rule, rule], pull)
        return attrs.evolve(self, prior=attrs.evolve(self.prior, bends=bends[:-1]))

    def constraints(self) -> tuple[Floats, Floats]:
        return self._nearby.constraints(self.parameters)

    def trial(self, step: Floats) -> tuple[float, Callable[[], "Solution"]]:
        at = self.objective.model.predict(self._nearby.nearest(self.parameters + step))
        misfit = self.objective.value(at)
        expand = functools.partial(self.objective.expand, at, misfit, self.prior)
        return misfit + self.prior.penalty(at.parameters), expand

    @functools.cached_property
    def _nearby(self) -> Space:
        return self.space.around(self.parameters)
