"""The part of the loss that is only the reference's sampling error.

A sharp rule varies more within a cell than a soft one, so its cell means are noisier and it fits
worse even when it is true. Left in, that would explain flipped labels as overlap whenever the
fragments outnumber the reference, so the fit subtracts its expected value.
"""

import functools

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.likelihood.model import CellModel, Prediction
from sqlearn.learners.likelihood.population import Population


@attrs.frozen(slots=False, eq=False)
class ReferenceNoise:
    sample: Population
    model: CellModel
    costs: Floats
    """The loss from a unit of variance within each cell, over its mass, for a one-row reference."""
    share: float
    """One over the reference's rows."""

    def expected(self, at: Prediction, less: Prediction | None = None) -> float:
        """In the loss of one prediction, or in the squared distance between two."""
        if not self.share:
            return 0.0
        deviations = self._deviations(at) - (0 if less is None else self._deviations(less))
        return self.share * float(np.vdot(self._row_costs * deviations, deviations))

    def pull(self, at: Prediction) -> Floats:
        """Half the gradient of `expected`."""
        if not self.share:
            return np.zeros(len(at.parameters))
        design, risks = self.sample.design, self.sample.row_risks(at.coefficients)
        forces = np.einsum("ij,ij->i", self._row_costs, self._deviations(at))
        by_coefficient = (1 - 2 * at.parameters[-1]) * (forces * risks * (1 - risks)) @ design
        pull = by_coefficient @ self.model.space.coefficient_jacobian(at.parameters)
        pull[-1] += forces @ (1 - 2 * risks)
        return np.asarray(self.share * pull)

    @functools.cached_property
    def _row_costs(self) -> Floats:
        return self.costs.take(self.sample.cells) * self.sample.weights[:, None]

    def _deviations(self, at: Prediction) -> Floats:
        rates = self.model.flipped(self.sample.row_risks(at.coefficients), at.parameters[-1])
        return self.sample.deviations(rates)
