"""Label rates in cells, as a function of parameters in which they are nearly linear.

A row is labelled 1 with probability ``rate + (1 - 2 rate) sigmoid(w @ z)``. The weights ``w``
make poor parameters: they are infinite for a sharp rule, and trade against the rate along a
curve. So the parameters are ``(m, rate)``, with

    m = (1 - 2 rate) w / sqrt(Var(w @ z) + 8 / pi).

Fragments fix ``m`` almost independently of the rate. The *strength* ``sqrt(Var(m @ z))`` is below
``1 - 2 rate``, and reaches it as the rule becomes sharp.
"""

import math
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.likelihood.population import Averages, Population
from sqlearn.learners.likelihood.sources import Sources

PROBIT_VARIANCE = 8 / math.pi
"""Of the normal distribution whose distribution function is as steep as the sigmoid."""
_LEAST_RATE = 1e-12


@attrs.frozen(eq=False)
class Space:
    """The allowed parameters: the slopes of ``m``, its intercept, then the flip rate."""

    covariance: Floats
    """Of the columns."""
    sharpest: float
    """The largest standard deviation of the log odds."""
    lowest_rate: float
    highest_rate: float
    lean: float = 0.0
    """The chi-squared that the prior gives for a unit of flip rate, so that ties go to noise."""

    @property
    def reach(self) -> float:
        """The largest strength, over ``1 - 2 rate``."""
        return self.sharpest / math.sqrt(self.sharpest**2 + PROBIT_VARIANCE)

    @property
    def rate_is_free(self) -> bool:
        return self.highest_rate > self.lowest_rate

    def strength(self, parameters: Floats) -> tuple[float, Floats]:
        """The strength and its gradient."""
        gradient = np.zeros(len(parameters))
        gradient[:-2] = self.covariance @ parameters[:-2]
        strength = math.sqrt(max(float(gradient @ parameters), 0))
        return strength, gradient / (strength or 1)

    def is_sharp(self, parameters: Floats) -> bool:
        return bool(self.strength(parameters)[0] >= (1 - 2 * parameters[-1]) * self.reach - 1e-4)

    def around(self, parameters: Floats) -> "Space":
        """The part within one step. A leap to a sharp rule can strand its boundary in a cell."""
        strength = self.strength(parameters)[0]
        spread = strength * gain(strength, parameters[-1])
        return attrs.evolve(self, sharpest=min(self.sharpest, 4 * spread + 4))

    def nearest(self, parameters: Floats) -> Floats:
        """An allowed point with the same boundary."""
        rate = min(max(parameters[-1], self.lowest_rate), self.highest_rate)
        excess = self.strength(parameters)[0] / ((1 - 2 * rate) * self.reach)
        return np.append(parameters[:-1] / max(excess, 1), rate)

    def coefficients(self, parameters: Floats) -> Floats:
        """The weights ``w`` of the columns, then the intercept."""
        return np.asarray(parameters[:-1] * gain(self.strength(parameters)[0], parameters[-1]))

    def coefficient_jacobian(self, parameters: Floats) -> Floats:
        strength, gradient = self.strength(parameters)
        factor = gain(strength, parameters[-1])
        gradient *= strength
        gradient[-1] = 2 * (1 - 2 * parameters[-1])
        jacobian = np.outer(parameters[:-1], gradient * factor**3 / PROBIT_VARIANCE)
        return np.asarray(jacobian + factor * np.eye(*jacobian.shape))


def gain(strength: Any, rate: Any) -> Any:
    """``w / m``."""
    return (PROBIT_VARIANCE / ((1 - 2 * rate) ** 2 - strength**2)) ** 0.5


def tilted(rates: Floats, odds_ratios: Floats) -> Floats:
    return odds_ratios * rates / (1 + (odds_ratios - 1) * rates)


def _tilt_slopes(rates: Floats, odds_ratios: Floats) -> Floats:
    return odds_ratios / (1 + (odds_ratios - 1) * rates) ** 2


@attrs.frozen(eq=False)
class Prediction:
    parameters: Floats
    coefficients: Floats
    risks: Floats
    """Each cell's share of true positives in its source."""
    population_rates: Floats
    """Its share of observed positives in the population."""
    rates: Floats
    """Its share of observed positives in its own table."""


@attrs.frozen(eq=False)
class CellModel:
    averages: Averages
    space: Space
    odds_ratios: Floats
    """How far each cell's table oversamples positives."""
    skew: float = 0.0
    """How far the flip rate of negatives is above the mean of the two rates."""
    sources: Sources | None = None

    def over(self, population: Population) -> "CellModel":
        sources = self.sources and self.sources.over(population)
        return attrs.evolve(self, averages=population, sources=sources)

    def shifted(self, shifts: Floats) -> "CellModel":
        assert self.sources is not None
        return attrs.evolve(self, sources=attrs.evolve(self.sources, shifts=shifts))

    @property
    def _own(self) -> Averages | Sources:
        """The averages in each cell's own source."""
        return self.averages if self.sources is None or self.sources.tilt else self.sources

    @property
    def _tilts(self) -> Floats:
        if self.sources is None or not self.sources.tilt:
            return self.odds_ratios
        return np.asarray(self.odds_ratios * np.exp(self.sources.shifts)[self.sources.of_cell])

    def without_noise(self) -> "CellModel":
        return attrs.evolve(self, space=attrs.evolve(self.space, highest_rate=0.0))

    def flipped(self, risks: Floats, rate: float) -> Floats:
        return np.clip(rate + self.skew + (1 - 2 * rate) * risks, _LEAST_RATE, 1 - _LEAST_RATE)

    def predict(self, parameters: Floats) -> Prediction:
        return self.at(parameters, self.space.coefficients(parameters))

    def at(self, parameters: Floats, coefficients: Floats) -> Prediction:
        risks = self._own.risks(coefficients)
        rates = overall = self.flipped(risks, parameters[-1])
        if self._own is not self.averages:
            overall = self.flipped(self.averages.risks(coefficients), parameters[-1])
        return Prediction(parameters, coefficients, risks, overall, tilted(rates, self._tilts))

    def tilt_slopes(self, at: Prediction) -> Floats:
        """The derivative of each cell's rate in its table by its rate in the population.

        A source's intercept counts as the tilt that moves the cell as far.
        """
        if self._own is self.averages:
            return _tilt_slopes(at.population_rates, self._tilts)
        return at.rates * (1 - at.rates) / (at.population_rates * (1 - at.population_rates))

    def jacobian(self, at: Prediction) -> Floats:
        jacobian = self._own.jacobian(at.coefficients)
        jacobian = jacobian @ self.space.coefficient_jacobian(at.parameters)
        jacobian *= 1 - 2 * at.parameters[-1]
        jacobian[:, -1] += 1 - 2 * at.risks
        return np.asarray(jacobian * self._by_untilted(at)[:, None])

    def shift_slopes(self, at: Prediction) -> Floats:
        """The derivative of each cell's rate by its source's shift."""
        if self._own is self.averages:
            return at.rates * (1 - at.rates)
        by_intercept = self._own.jacobian(at.coefficients)[:, -1]
        return np.asarray(by_intercept * (1 - 2 * at.parameters[-1]) * self._by_untilted(at))

    def _by_untilted(self, at: Prediction) -> Floats:
        return _tilt_slopes(self.flipped(at.risks, at.parameters[-1]), self._tilts)
