"""How far fitted label rates are from the counts, on the scale of a chi-squared statistic."""

from typing import Any, Protocol

import attrs
import numpy as np
from scipy.special import xlogy

from oracles.arrays import Floats


class Loss(Protocol):
    @property
    def observed(self) -> Floats: ...

    def value(self, rates: Floats) -> float: ...

    def whitened(self, rates: Floats, columns: Floats) -> Floats:
        """Columns of changes in the rates, in units that make the residuals standard."""
        ...


@attrs.frozen(eq=False)
class Deviance:
    """The binomial likelihood, as if the tables were independent and the inputs exact."""

    observed: Floats
    totals: Floats

    def value(self, rates: Floats) -> float:
        seen, unseen = self.observed, 1 - self.observed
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

    def value(self, rates: Floats) -> float:
        return float(np.sum(self.whitened(rates, (self.observed - rates)[:, None]) ** 2))

    def whitened(self, rates: Floats, columns: Floats) -> Floats:
        from scipy.linalg import solve_triangular

        scaled = self.combinations @ columns
        return np.asarray(solve_triangular(self.factor, scaled, lower=True, check_finite=False))
