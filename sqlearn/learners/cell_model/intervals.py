"""Profile intervals, from a normal approximation in the parameters where it is accurate."""

import math

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.cell_model.losses import Loss
from sqlearn.learners.cell_model.model import CellModel, Space, gain
from sqlearn.learners.cell_model.solver import Solution

CHI_SQUARED_95 = 3.841458820694124
PRIOR_DISCOUNT = 4
"""Intervals lean on a prior twice as wide as the fit's, so that they also cover unusual weights."""
_STEPS, _FINE_STEPS, _SECANTS = 33, 1025, 4


@attrs.frozen(eq=False)
class Uncertainty:
    """The parameters are normal about ``centre``, which may lie outside ``space``."""

    centre: Floats
    covariance: Floats
    space: Space
    fitted: Floats
    """The best allowed point."""

    def intervals(self, contrasts: Floats) -> tuple[Floats, tuple[float, float]]:
        """The lows and highs of each row of ``contrasts @ coefficients``, and of the flip rate.

        Coefficients are linear in the parameters once the rate and the strength are fixed. So
        this searches those two, and solves for the rest.
        """
        outward = self.space.strength(self.fitted)[1]
        rows = np.vstack([np.eye(len(outward))[-1], outward, np.pad(contrasts, ((0, 0), (0, 1)))])
        means, covariance = rows @ self.centre, rows @ self.covariance @ rows.T
        rate_loadings = covariance[0] / max(np.sqrt(covariance[0, 0]), 1e-9)
        covariance = covariance - np.outer(rate_loadings, rate_loadings)
        strength_loadings = covariance[1] / np.sqrt(max(covariance[1, 1], 1e-18))
        remaining = np.maximum(np.diag(covariance) - strength_loadings**2, 0)[2:, None]

        loadings = np.column_stack([rate_loadings, strength_loadings])
        rates, strengths, scores, room = self._region(means[:2], loadings[:2])
        middles = means[2:, None] + loadings[2:] @ scores
        gains, radii = gain(strengths, rates), np.sqrt(remaining * room)
        ends = [(gains * (middles - radii)).min(axis=1), (gains * (middles + radii)).max(axis=1)]
        # A rule sharper than the fit may be would leave this much more to noise.
        sharp = strengths >= (1 - 2 * rates) * self.space.reach - 1e-12
        highest = min(np.where(sharp, (1 - strengths) / 2, rates).max(), self.space.highest_rate)
        return np.array(ends), (float(rates.min()), float(highest))

    def _region(self, means: Floats, loadings: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Rates and strengths that cover the 95% region, their scores and the chi-squared left."""
        space = self.space
        rate_error, strength_error = np.maximum(np.diag(loadings), 1e-9)
        lowest, highest = space.lowest_rate, space.highest_rate
        for _ in range(2):  # The first pass narrows the range of rates.
            rates = np.linspace(lowest, highest, _FINE_STEPS if space.rate_is_free else 1)
            rates = np.union1d(rates, self.fitted[-1:])
            rate_scores = (rates - means[0]) / rate_error * space.rate_is_free
            likeliest = means[1] + loadings[1, 0] * rate_scores
            limits = (1 - 2 * rates) * space.reach
            spent = rate_scores**2
            misfits = spent + (np.maximum(likeliest - limits, 0) / strength_error) ** 2
            threshold = misfits.min() + CHI_SQUARED_95
            inside, spacing = misfits <= threshold, (highest - lowest) / (_FINE_STEPS - 1)
            lowest = max(rates[inside].min() - spacing, space.lowest_rate)
            highest = min(rates[inside].max() + spacing, space.highest_rate)
        kept = np.flatnonzero(inside)
        kept = kept[np.linspace(0, len(kept) - 1, min(len(kept), _STEPS)).round().astype(int)]
        rates, rate_scores, likeliest, limits, left = (
            values[kept, None]
            for values in (rates, rate_scores, likeliest, limits, threshold - spent)
        )
        reach = strength_error * np.sqrt(left)
        low, high = np.minimum(likeliest - reach, limits), np.minimum(likeliest + reach, limits)
        strengths = low + (high - low) * np.linspace(0, 1, _STEPS)
        strength_scores = (strengths - likeliest) / strength_error
        scores = np.array([np.repeat(rate_scores, _STEPS), strength_scores.ravel()])
        room = np.maximum(left - strength_scores**2, 0).ravel()
        return np.repeat(rates, _STEPS), np.maximum(strengths, 0).ravel(), scores, room


def with_secant(solution: Solution, model: CellModel, loss: Loss) -> Solution:
    """Measure the effect of softening the rule over two standard errors, not at a point.

    The tangent overstates what the counts know: it is steepest at a sharp rule, and there it
    rests on the few reference rows beside the boundary.
    """
    at, space = solution.prediction, model.space
    strength, sharpening = space.strength(at.parameters)
    sharpening[-1] = 2 * strength / (1 - 2 * at.parameters[-1])
    for _ in range(_SECANTS):
        direction = _inverse(solution.posterior()[0], space) @ sharpening
        error = math.sqrt(max(direction @ sharpening, 0))
        if error < 1e-6 or strength < 1e-6:
            break
        wanted = min(2 * error, strength / 2)
        step = space.nearest(at.parameters - direction * wanted / error**2) - at.parameters
        if sharpening @ step > -1e-3 * wanted:
            break
        change = loss.whitened(
            at.rates, (model.predict(at.parameters + step).rates - at.rates)[:, None]
        )
        missed = change[:, 0] - solution.jacobian @ step
        jacobian = solution.jacobian + np.outer(missed, sharpening / (sharpening @ step))
        solution = attrs.evolve(solution, jacobian=jacobian)
        if missed @ missed < 0.1:
            break
    return solution


def _inverse(precision: Floats, space: Space) -> Floats:
    """With no variance in a fixed rate."""
    varied = slice(None if space.rate_is_free else -1)
    inverse = np.zeros_like(precision)
    inverse[varied, varied] = np.linalg.inv(precision[varied, varied])
    return inverse


def sandwich(solution: Solution, residual_covariance: Floats, space: Space) -> Uncertainty:
    """The sandwich covariance, with the prior's own uncertainty in the filling."""
    prior = attrs.evolve(solution.prior, ridge=solution.prior.ridge / PRIOR_DISCOUNT, lean=0.0)
    parameters, jacobian = solution.parameters, solution.jacobian
    precision, pull = attrs.evolve(solution, prior=prior).posterior()
    bread = _inverse(precision, space)
    filling = jacobian.T @ residual_covariance @ jacobian
    filling += prior.terms()[0]
    return Uncertainty(parameters + bread @ pull, bread @ filling @ bread, space, parameters)
