"""An intercept for each source, so that effects are measured within sources.

Sites differ both in their mix of people and in their base rate, and adding their counts can then
reverse an effect. Nor can a site's intercept be read from its crude rate, which its mix also moves.
So the loss ignores whatever a change of intercepts would explain, and the fit alternates with
solving for them.

A site's mix also moves the features that a table hides, and differently for each table. So each of
its tables has a shift of its own, and the site's intercept is their mean.
"""

import attrs
import numpy as np

from oracles.arrays import Floats, Ints
from sqlearn.learners.likelihood.counts import Counts
from sqlearn.learners.likelihood.population import Population


@attrs.frozen(eq=False)
class Sources:
    of_cell: Ints
    """The table of each cell."""
    shares: Floats
    """Of the rows."""
    shifts: Floats
    """Each table's log odds, less their mean under ``shares``."""
    tilt: bool
    """Whether shifts come from sampling the labels at different rates, as case-control studies do.
    They then act on the odds of a cell, and otherwise on the odds of each row."""
    parts: tuple[Population, ...] = ()
    """The population, laid out against each table alone."""

    @classmethod
    def of(cls, counts: Counts, *, tilt: bool) -> "Sources":
        shares = counts.sizes / counts.sizes.sum()
        return cls(counts.table_of_cell, shares, np.zeros(len(shares)), tilt)

    def over(self, population: Population) -> "Sources":
        parts = (
            attrs.evolve(population, cells=population.cells[:, [table]])
            for table in range(len(self.shifts))
        )
        return attrs.evolve(self, parts=tuple(parts))

    def risks(self, coefficients: Floats) -> Floats:
        return np.asarray(sum(part.risks(own) for part, own in self._each(coefficients)))

    def jacobian(self, coefficients: Floats) -> Floats:
        return np.asarray(sum(part.jacobian(own) for part, own in self._each(coefficients)))

    def directions(self, slopes: Floats) -> Floats:
        """How the cells' rates can move while the mean shift stays 0, given their ``slopes``."""
        return np.asarray((np.eye(len(self.shares)) - self.shares)[self.of_cell] * slopes[:, None])

    def _each(self, coefficients: Floats) -> list[tuple[Population, Floats]]:
        return [
            (part, np.append(coefficients[:-1], coefficients[-1] + shift))
            for part, shift in zip(self.parts, self.shifts, strict=True)
        ]
