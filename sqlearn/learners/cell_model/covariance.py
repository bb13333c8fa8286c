"""The covariance of the cells' residuals: from the fragments, and from the reference."""

import attrs
import numpy as np

from oracles.arrays import Bools, Floats
from sqlearn.learners.cell_model.counts import Counts
from sqlearn.learners.cell_model.losses import Mahalanobis
from sqlearn.learners.cell_model.model import CellModel, Prediction, tilted
from sqlearn.learners.cell_model.population import Population, sigmoid

FLOOR = 0.05
NUG = 1


@attrs.frozen(eq=False)
class Correlations:
    fragments: Floats
    reference: Floats
    doubt: float
    """How far to shrink these toward independence before inverting them."""


@attrs.frozen(eq=False)
class Variances:
    """A residual's variance is ``fragments + share * reference``, where ``share`` is 1 / rows."""

    fragments: Floats
    reference: Floats
    used: Bools

    def scales(self, share: float) -> Floats:
        return np.where(self.used, (self.fragments + share * self.reference) ** -0.5, 0)

    def matrix(self, correlations: Correlations, share: float) -> Floats:
        own, borrowed = np.sqrt(self.fragments), np.sqrt(share * self.reference)
        total = correlations.fragments * np.outer(own, own)
        total += correlations.reference * np.outer(borrowed, borrowed)
        return total

    def loss(self, observed: Floats, correlations: Correlations, share: float) -> Mahalanobis:
        scales = self.scales(share)
        matrix = self.matrix(correlations, share)
        matrix *= (1 - correlations.doubt) * np.outer(scales, scales)
        np.fill_diagonal(matrix, 1)
        return Mahalanobis(observed, scales, np.linalg.cholesky(matrix))


def cell_correlations(
    counts: Counts, sample: Population, model: CellModel, at: Prediction
) -> Correlations:
    """A row adds to one cell of each table that counts it, and so does a row of the reference."""
    log_odds = sample.design @ at.coefficients
    rates = model.flipped(sigmoid(log_odds), at.parameters[-1])
    reference = sample.correlation(rates[:, None] - sample.means(rates)[sample.cells])
    fragments = np.eye(sample.size)
    if counts.shares_rows:
        # Tables that share rows sample the labels alike.
        tilt = float(np.exp(np.log(model.odds_ratios) @ counts.totals / counts.totals.sum()))
        means = tilted(sample.means(rates), np.full(sample.size, tilt))[sample.cells]
        fragments = sample.correlation(
            np.sqrt(tilt * rates)[:, None] * (1 - means), np.sqrt(1 - rates)[:, None] * means
        )
        fragments *= counts.overlap[counts.table_of_cell][:, counts.table_of_cell]
    distinct_rows = len(np.unique(log_odds.round(9)))
    return Correlations(
        fragments, reference, min(max(NUG * sample.size / distinct_rows, 0.01), 0.3)
    )


def cell_variances(
    counts: Counts, population: Population, model: CellModel, at: Prediction, used: Bools
) -> Variances:
    totals = np.where(used, counts.totals, 1)
    # Half a row of each label keeps a cell fitted as pure from being infinitely precise.
    smoothed = (at.rates * totals + 0.25) / (totals + 0.5)
    rates = model.flipped(sigmoid(population.design @ at.coefficients), at.parameters[-1])
    within = np.maximum(population.means(rates**2) - at.population_rates**2, 0)
    # The few rows of a thin or pure cell understate how much they vary.
    within += FLOOR * within @ population.masses / len(counts.partitions)
    reference = within * model.tilt_slopes(at) ** 2 / np.where(used, population.masses, 1)
    return Variances(smoothed * (1 - smoothed) / totals, reference, used)


def apparent_share(variances: Variances, jacobian: Floats, residuals: Floats) -> float:
    """The ``share`` that explains the residuals which no change of parameters would remove.

    The reference's sampling error and a rule that is not quite linear look alike here, and both
    are reasons to lean less on the counts. Measuring it also spares the fit from knowing how many
    rows the reference has, so that integer weights and repeated rows agree.
    """
    freedom = max(variances.used.sum() - jacobian.shape[1], 0) + 4
    share = 0.0
    for _ in range(20):
        scales = variances.scales(share)
        whitened, left = jacobian * scales[:, None], residuals * scales
        information = whitened.T @ whitened
        information += np.diag(1e-3 + 1e-12 * np.diag(information))
        left -= whitened @ np.linalg.solve(information, whitened.T @ left)
        misfit, slope = left @ left, (left * scales) ** 2 @ variances.reference
        if misfit <= 1.02 * freedom or slope == 0:
            break
        share += (misfit / freedom - 1) * misfit / slope  # Newton's method on 1 / misfit.
    return share
