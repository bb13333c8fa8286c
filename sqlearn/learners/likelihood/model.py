"""The label rate in each cell, and its derivatives by the parameters."""

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from sqlearn.learners.likelihood.parameters import FlipModel, Space
from sqlearn.learners.likelihood.population import Averages, DesignRows
from sqlearn.learners.likelihood.tables import CellTables

_LEAST_RATE = 1e-12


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

    def assuming(self, noise: FlipModel) -> "CellModel":
        return attrs.evolve(self, space=attrs.evolve(self.space, noise=noise))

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
