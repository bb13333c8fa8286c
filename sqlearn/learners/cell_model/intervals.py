"""Profile intervals, from a normal approximation in the parameters where it is accurate."""

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.cell_model.model import Space, gain
from sqlearn.learners.cell_model.solver import Solution, prior

CHI_SQUARED_95 = 3.841458820694124
PRIOR_DISCOUNT = 4
"""Intervals lean on a prior twice as wide as the fit's, so that they also cover unusual weights."""
_STEPS = 33
_SIGMAS = np.linspace(-1, 1, _STEPS)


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
        return np.array(ends), (float(rates.min()), float(rates.max()))

    def _straightened(self, rates: Floats) -> Floats:
        """The cells' rates are linear in 1 / (1 - 2 rate)^2, which is scaled here to match the
        rate near its fitted value."""
        signal = 1 - 2 * self.fitted[-1]
        return np.asarray(self.fitted[-1] + signal / 4 * ((signal / (1 - 2 * rates)) ** 2 - 1))

    def _region(self, means: Floats, loadings: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Rates and strengths that cover the 95% region, their scores and the chi-squared left."""
        space = self.space
        rate_error, strength_error = np.maximum(np.diag(loadings), 1e-9)
        lowest, highest = space.lowest_rate, space.highest_rate
        for _ in range(3):  # Each pass narrows the range of rates.
            rates = np.linspace(lowest, highest, _STEPS if space.rate_is_free else 1)
            rates = np.append(rates, self.fitted[-1])
            rate_scores = (self._straightened(rates) - means[0]) / rate_error * space.rate_is_free
            likeliest = means[1] + loadings[1, 0] * rate_scores
            limits = (1 - 2 * rates) * space.reach
            misfits = rate_scores**2 + (np.maximum(likeliest - limits, 0) / strength_error) ** 2
            threshold = misfits.min() + CHI_SQUARED_95
            inside, spacing = misfits <= threshold, (highest - lowest) / (_STEPS - 1)
            lowest = max(rates[inside].min() - spacing, space.lowest_rate)
            highest = min(rates[inside].max() + spacing, space.highest_rate)
        rates, rate_scores, likeliest, limits = (
            values[inside, None] for values in (rates, rate_scores, likeliest, limits)
        )
        reach = strength_error * np.sqrt(threshold - rate_scores**2)
        low, high = np.minimum(likeliest - reach, limits), np.minimum(likeliest + reach, limits)
        strengths = (low + high) / 2 + (high - low) / 2 * _SIGMAS
        scores = np.stack(
            np.broadcast_arrays(rate_scores, (strengths - likeliest) / strength_error)
        )
        scores = scores.reshape(2, -1)
        room = np.maximum(threshold - (scores**2).sum(axis=0), 0)
        return np.repeat(rates, _STEPS), np.maximum(strengths, 0).ravel(), scores, room


def sandwich(solution: Solution, residual_covariance: Floats, space: Space) -> Uncertainty:
    """The sandwich covariance, with the prior's own uncertainty in the filling."""
    solution = attrs.evolve(solution, ridge=solution.ridge / PRIOR_DISCOUNT)
    parameters, jacobian = solution.parameters, solution.jacobian
    precision, pull = solution.posterior()
    varied = slice(None if space.rate_is_free else -1)
    bread = np.zeros_like(precision)
    bread[varied, varied] = np.linalg.inv(precision[varied, varied])
    filling = jacobian.T @ residual_covariance @ jacobian
    filling += np.diag(prior(len(parameters), solution.ridge))
    return Uncertainty(parameters + bread @ pull, bread @ filling @ bread, space, parameters)
