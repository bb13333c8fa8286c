"""How far fitted label rates are from the counts, on the scale of a chi-squared statistic."""

from typing import Any, Protocol

import attrs
import numpy as np
from scipy.special import xlogy

from oracles.arrays import Floats
from sqlearn.learners.likelihood.model import Prediction
from sqlearn.learners.likelihood.reference_noise import ReferenceNoise


class Loss(Protocol):
    @property
    def observed(self) -> Floats: ...

    @property
    def noise(self) -> ReferenceNoise | None: ...

    def value(self, at: Prediction) -> float: ...

    def whitened(self, rates: Floats, columns: Floats) -> Floats:
        """Columns of changes in the rates, in units that make the residuals standard."""
        ...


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
