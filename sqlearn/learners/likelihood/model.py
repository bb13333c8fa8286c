"""Label rates in cells, as a function of parameters in which they are nearly linear.

A row is labelled 1 with probability ``rate + (1 - 2 rate) sigmoid(w @ z)``. The weights ``w``
make poor parameters: they are infinite for a sharp rule, and trade against the rate along a
curve. So the parameters are ``m`` and those of the `FlipModel`, with

    m = (1 - 2 rate) w / sqrt(Var(w @ z) + 8 / pi).

Fragments fix ``m`` almost independently of the rate. The *strength* ``sqrt(Var(m @ z))`` is below
``1 - 2 rate``, and reaches it as the rule becomes sharp. Where the two labels flip at different
rates, ``rate`` is their mean.
"""

import functools
import math
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from sqlearn.learners.likelihood.noise import FlipModel, KnownFlips
from sqlearn.learners.likelihood.population import Averages, DesignRows
from sqlearn.learners.likelihood.tables import CellTables

PROBIT_VARIANCE = 8 / math.pi
"""Of the normal distribution whose distribution function is as steep as the sigmoid."""
_LEAST_RATE = 1e-12


@attrs.frozen(slots=False, eq=False)
class Space:
    """The allowed parameters: the slopes of ``m``, its intercept, then those of the noise."""

    covariance: Floats
    """Of the columns."""
    sharpest: float
    """The largest standard deviation of the log odds."""
    noise: FlipModel
    curves: tuple[Floats, ...] = ()
    """As `Design.curves`."""

    @property
    def width(self) -> int:
        """The number of slopes, and so the place of the intercept."""
        return len(self.covariance)

    @property
    def reach(self) -> float:
        """The largest strength, over ``1 - 2 rate``."""
        return self.sharpest / math.sqrt(self.sharpest**2 + PROBIT_VARIANCE)

    @functools.cached_property
    def rate_gradient(self) -> Floats:
        return np.concatenate([np.zeros(self.width + 1), self.noise.loadings.sum(axis=0) / 2])

    def rate(self, parameters: Floats) -> float:
        return self.noise.lowest_rate + float(self.rate_gradient @ parameters)

    def strength(self, parameters: Floats) -> tuple[float, Floats]:
        """The strength and its gradient."""
        gradient = np.zeros(len(parameters))
        gradient[: self.width] = self.covariance @ parameters[: self.width]
        strength = math.sqrt(max(float(gradient @ parameters), 0))
        return strength, gradient / (strength or 1)

    def strongest(self, parameters: Floats) -> float:
        """The largest strength at this flip rate."""
        return (1 - 2 * self.rate(parameters)) * self.reach

    def is_sharp(self, parameters: Floats) -> bool:
        return self.strength(parameters)[0] >= self.strongest(parameters) - 1e-4

    def gain(self, parameters: Floats) -> float:
        return float(gain(self.strength(parameters)[0], self.rate(parameters)))

    def around(self, parameters: Floats) -> "Space":
        """The part within one step. A leap to a sharp rule can strand its boundary in a cell."""
        spread = self.strength(parameters)[0] * self.gain(parameters)
        return Space(self.covariance, min(self.sharpest, 4 * spread + 4), self.noise)

    def constraints(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The normal and the slack of each limit: on the strength, and on the noise."""
        (strength, outward), noise = self.strength(parameters), parameters[self.width + 1 :]
        upward = np.eye(len(noise), len(parameters), self.width + 1)
        normals = np.vstack([outward + 2 * self.reach * self.rate_gradient, upward, -upward])
        room = self.strongest(parameters) - strength
        return normals, np.concatenate([[room], self.noise.bounds - noise, noise])

    def nearest(self, parameters: Floats) -> Floats:
        """An allowed point with the same boundary."""
        near, noise = parameters.copy(), slice(self.width + 1, None)
        near[noise] = near[noise].clip(0, np.array(self.noise.bounds))
        near[: noise.start] /= max(self.strength(near)[0] / self.strongest(near), 1)
        return near

    def coefficients(self, parameters: Floats) -> Floats:
        """The weights ``w`` of the columns, then the intercept."""
        return parameters[: self.width + 1] * self.gain(parameters)

    def coefficient_jacobian(self, parameters: Floats) -> Floats:
        return self.by_parameters(np.eye(self.width + 1), parameters)

    def by_parameters(self, by_coefficients: Floats, parameters: Floats) -> Floats:
        """Derivatives by the coefficients, along the last axis, as derivatives by these."""
        (strength, outward), rate = self.strength(parameters), self.rate(parameters)
        factor, rule = gain(strength, rate), slice(self.width + 1)
        gradient = strength * outward + 2 * (1 - 2 * rate) * self.rate_gradient
        by_gain = by_coefficients @ parameters[rule] * factor**3 / PROBIT_VARIANCE
        derivatives = np.multiply.outer(by_gain, gradient)
        derivatives[..., rule] += factor * by_coefficients
        return np.asarray(derivatives)


def gain(strength: Any, rate: Any) -> Any:
    """``w / m``."""
    return (PROBIT_VARIANCE / ((1 - 2 * rate) ** 2 - strength**2)) ** 0.5


def tilted(rates: Floats, odds_ratios: Floats) -> Floats:
    return odds_ratios * rates / (1 + (odds_ratios - 1) * rates)


def _tilt_slopes(rates: Floats, odds_ratios: Floats) -> Floats:
    return odds_ratios / (1 + (odds_ratios - 1) * rates) ** 2


def flipped(risks: Floats, flips: Floats) -> Floats:
    """The chance of an observed positive, given the flip rates of negatives and of positives."""
    chances: Floats = flips[0] + (1 - flips[0] - flips[1]) * risks
    return np.clip(chances, _LEAST_RATE, 1 - _LEAST_RATE)


@attrs.frozen(eq=False)
class Prediction:
    parameters: Floats
    coefficients: Floats
    flips: Floats
    """The flip rates of negatives and of positives."""
    risks: Floats
    """Each cell's share of true positives in its source."""
    population_rates: Floats
    """Its share of observed positives in the population."""
    rates: Floats
    """Its share of observed positives in its own table."""

    @property
    def signal(self) -> float:
        """The part of a change in risk that is left after flips."""
        return float(1 - self.flips[0] - self.flips[1])


@attrs.frozen(eq=False)
class SourceIntercepts:
    """An intercept for each source, so that effects are measured within sources.

    Sites differ both in their mix of people and in their base rate, and adding their counts can
    then reverse an effect. Nor can a site's intercept be read from its crude rate, which its mix
    moves. So the loss ignores whatever a change of intercepts would explain, and the fit alternates
    with solving for them.

    A site's mix also moves the features that a table hides, and differently for each table. So each
    of its tables has a shift of its own, and the site's intercept is their mean.
    """

    of_cell: Ints
    """The table of each cell."""
    shares: Floats
    """Of the rows."""
    shifts: Floats
    """Each table's log odds, less their mean under ``shares``."""
    tilt: bool
    """Whether shifts come from sampling the labels at different rates, as case-control studies do.
    They then act on the odds of a cell, and otherwise on the odds of each row."""
    parts: tuple[DesignRows, ...] = ()
    """The population, laid out against each table alone."""

    @classmethod
    def of(cls, tables: CellTables, *, tilt: bool) -> "SourceIntercepts":
        shares = tables.sizes / tables.sizes.sum()
        return cls(tables.table_of_cell, shares, np.zeros(len(shares)), tilt)

    def over(self, rows: DesignRows) -> "SourceIntercepts":
        each = (attrs.evolve(rows.cells, cells=column[:, None]) for column in rows.cells.cells.T)
        return attrs.evolve(self, parts=tuple(DesignRows(rows.design, cells) for cells in each))

    def risks(self, coefficients: Floats) -> Floats:
        return np.asarray(sum(part.risks(own) for part, own in self._each(coefficients)))

    def jacobian(self, coefficients: Floats) -> Floats:
        return np.asarray(sum(part.jacobian(own) for part, own in self._each(coefficients)))

    def directions(self, slopes: Floats) -> Floats:
        """How the cells' rates can move while the mean shift stays 0, given their ``slopes``."""
        return np.asarray((np.eye(len(self.shares)) - self.shares)[self.of_cell] * slopes[:, None])

    def _each(self, coefficients: Floats) -> list[tuple[DesignRows, Floats]]:
        return [
            (part, np.append(coefficients[:-1], coefficients[-1] + shift))
            for part, shift in zip(self.parts, self.shifts, strict=True)
        ]


@attrs.frozen(eq=False)
class CellModel:
    averages: Averages
    space: Space
    odds_ratios: Floats
    """How far each cell's table oversamples positives."""
    sources: SourceIntercepts | None = None

    def over(self, rows: DesignRows) -> "CellModel":
        return attrs.evolve(self, averages=rows, sources=self.sources and self.sources.over(rows))

    def shifted(self, shifts: Floats) -> "CellModel":
        assert self.sources is not None
        return attrs.evolve(self, sources=attrs.evolve(self.sources, shifts=shifts))

    @property
    def _own(self) -> Averages | SourceIntercepts:
        """The averages in each cell's own source."""
        return self.averages if self.sources is None or self.sources.tilt else self.sources

    @property
    def _tilts(self) -> Floats:
        if self.sources is None or not self.sources.tilt:
            return self.odds_ratios
        return np.asarray(self.odds_ratios * np.exp(self.sources.shifts)[self.sources.of_cell])

    def without_noise(self) -> "CellModel":
        return attrs.evolve(self, space=attrs.evolve(self.space, noise=KnownFlips()))

    def predict(self, parameters: Floats) -> Prediction:
        return self.at(parameters, self.space.coefficients(parameters))

    def at(self, parameters: Floats, coefficients: Floats) -> Prediction:
        flips = self.space.noise.flips(parameters[len(coefficients) :])
        risks = self._own.risks(coefficients)
        rates = overall = flipped(risks, flips)
        if self._own is not self.averages:
            overall = flipped(self.averages.risks(coefficients), flips)
        rates = tilted(rates, self._tilts)
        return Prediction(parameters, coefficients, flips, risks, overall, rates)

    def tilt_slopes(self, at: Prediction) -> Floats:
        """The derivative of each cell's rate in its table by its rate in the population.

        A source's intercept counts as the tilt that moves the cell as far.
        """
        if self._own is self.averages:
            return _tilt_slopes(at.population_rates, self._tilts)
        return at.rates * (1 - at.rates) / (at.population_rates * (1 - at.population_rates))

    def jacobian(self, at: Prediction) -> Floats:
        jacobian = self._own.jacobian(at.coefficients)
        jacobian = self.space.by_parameters(jacobian, at.parameters)
        jacobian *= at.signal
        jacobian[:, len(at.coefficients) :] += self.space.noise.jacobian(at.risks)
        return np.asarray(jacobian * self._by_untilted(at)[:, None])

    def shift_slopes(self, at: Prediction) -> Floats:
        """The derivative of each cell's rate by its source's shift."""
        if self._own is self.averages:
            return at.rates * (1 - at.rates)
        by_intercept = self._own.jacobian(at.coefficients)[:, -1]
        return np.asarray(by_intercept * at.signal * self._by_untilted(at))

    def _by_untilted(self, at: Prediction) -> Floats:
        return _tilt_slopes(flipped(at.risks, at.flips), self._tilts)
