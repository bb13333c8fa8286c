"""The covariance of the cells' residuals: from the fragments, and from the reference."""

import attrs
import numpy as np
from scipy.special import chdtrc

from oracles.arrays import Bools, Floats
from sqlearn.cells.score import sigmoid
from sqlearn.learners.likelihood.counts import Counts
from sqlearn.learners.likelihood.losses import Mahalanobis
from sqlearn.learners.likelihood.model import CellModel, Prediction, tilted
from sqlearn.learners.likelihood.moments import combinations
from sqlearn.learners.likelihood.population import Population
from sqlearn.learners.likelihood.reference_noise import ReferenceNoise
from sqlearn.learners.likelihood.result import GoodnessOfFit
from sqlearn.learners.likelihood.study import Study

OFFSET_SLACK = 0.2
"""How far a table's offset may stray, in log odds. Its label totals were set by design, and holding
the fit to them would turn any slight mismatch with the reference into a bias."""
SOURCE_SLACK = 100.0
"""How far the sources' intercepts may stray, in standard errors: so far that they are free."""
VARIANCE_FLOOR = 0.3
"""The part of the mean variance within cells that is added to each: a thin or pure cell's few
reference rows understate how much they vary."""


@attrs.frozen(eq=False)
class Correlations:
    fragments: Floats
    reference: Floats
    rows: int
    """The distinct rows behind them."""


@attrs.frozen(eq=False)
class Variances:
    """A residual's variance is ``fragments + share * reference``, where ``share`` is 1 / rows."""

    fragments: Floats
    reference: Floats
    used: Bools

    def scales(self, share: float) -> Floats:
        return np.where(self.used, (self.fragments + share * self.reference) ** -0.5, 0)

    def parts(self, correlations: Correlations) -> tuple[Floats, Floats]:
        own, borrowed = np.sqrt(self.fragments), np.sqrt(self.reference)
        return (
            correlations.fragments * np.outer(own, own),
            correlations.reference * np.outer(borrowed, borrowed),
        )

    def matrix(self, correlations: Correlations, share: float) -> Floats:
        own, borrowed = self.parts(correlations)
        return own + share * borrowed


def working_loss(
    study: Study,
    model: CellModel,
    at: Prediction,
    variances: Variances,
    correlations: Correlations,
    share: float,
) -> Mahalanobis:
    from scipy.linalg import cho_solve

    counts, scales = study.counts, variances.scales(share)
    rows = (combinations(study, scales) * scales).tocsr()
    own, borrowed = (rows @ (rows @ part).T for part in variances.parts(correlations))
    matrix = own + share * borrowed
    # Correlations from few rows are shrunk toward independence before they are inverted.
    matrix *= 1 - min(max(len(matrix) / correlations.rows, 0.01), 0.3)
    np.fill_diagonal(matrix, 1)
    if (model.odds_ratios != 1).any():
        in_table = counts.table_of_cell[:, None] == np.arange(len(counts.partitions))
        shifts = rows @ (in_table * (OFFSET_SLACK * at.rates * (1 - at.rates))[:, None])
        matrix += shifts @ shifts.T
    if model.sources is not None:
        moves = rows @ model.sources.directions(model.shift_slopes(at))
        basis, lengths, _ = np.linalg.svd(moves, full_matrices=False)
        basis = SOURCE_SLACK * basis[:, lengths > 1e-9 * lengths[0]]
        matrix += basis @ basis.T
    factor = np.linalg.cholesky(matrix)
    # Each cell's weight in the loss, scaled to allow for the correlations.
    weights = (rows * rows).sum(axis=0)
    weights *= np.trace(cho_solve((factor, True), borrowed)) / (weights @ variances.reference or 1)
    costs = (
        weights * (model.tilt_slopes(at) / np.where(variances.used, model.averages.masses, 1)) ** 2
    )
    noise = ReferenceNoise(study.sample, model, costs, study.least_noise)
    return Mahalanobis(counts.rates, rows, factor, noise)


def cell_correlations(
    counts: Counts, sample: Population, model: CellModel, at: Prediction
) -> Correlations:
    """A row adds to one cell of each table that counts it, and so does a row of the reference."""
    log_odds = sample.design @ at.coefficients
    rates = model.flipped(sigmoid(log_odds), at.parameters[-1])
    reference = sample.correlation(sample.deviations(rates))
    fragments = np.eye(sample.size)
    if counts.shares_rows:
        # Tables that share rows sample the labels alike.
        tilt = float(np.exp(np.log(model.odds_ratios) @ counts.totals / counts.totals.sum()))
        means = tilted(sample.means(rates), np.full(sample.size, tilt))[sample.cells]
        fragments = sample.correlation(
            np.sqrt(tilt * rates)[:, None] * (1 - means), np.sqrt(1 - rates)[:, None] * means
        )
        fragments *= counts.overlap[counts.table_of_cell][:, counts.table_of_cell]
    return Correlations(fragments, reference, len(np.unique(log_odds.round(9))))


def working_variances(study: Study, model: CellModel, at: Prediction, used: Bools) -> Variances:
    """For weighting the cells: cautious, and the same for integer weights as for repeated rows."""
    sample = study.sample
    rates = model.flipped(sample.row_risks(at.coefficients), at.parameters[-1])
    within = np.maximum(sample.means(rates**2) - sample.means(rates) ** 2, 0)
    within += VARIANCE_FLOOR * within @ sample.masses / len(study.counts.partitions)
    return _variances(study.counts, model, at, used, within)


def sampling_variances(study: Study, model: CellModel, at: Prediction, used: Bools) -> Variances:
    """For intervals. A survey row counts by its squared weight, as in Kish's effective size."""
    population, means = study.population, at.population_rates
    rates = model.flipped(population.row_risks(at.coefficients), at.parameters[-1])
    relative = population.weights / (population.weights @ population.weights)
    within = population.means(relative * rates**2) - 2 * means * population.means(relative * rates)
    within = np.maximum(within + means**2 * population.means(relative), 0)
    rows = np.where(used, model.averages.masses, 1) * study.reference_rows
    within += within @ population.masses / len(study.counts.partitions) / np.maximum(rows, 1)
    return _variances(study.counts, model, at, used, within)


def _variances(
    counts: Counts, model: CellModel, at: Prediction, used: Bools, within: Floats
) -> Variances:
    totals = np.where(used, counts.totals, 1)
    # A fraction of a row of each label keeps a cell fitted as pure from being infinitely precise.
    smoothed = (at.rates * totals + 0.25) / (totals + 0.5)
    reference = within * model.tilt_slopes(at) ** 2 / np.where(used, model.averages.masses, 1)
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
    return min(share, 1.0)  # Where cells do not vary within, only rounding could explain more.


def goodness_of_fit(jacobian: Floats, residuals: Floats, covariance: Floats) -> GoodnessOfFit:
    """Satterthwaite's chi-squared for the part of the residuals that no parameter reaches."""
    norms = np.linalg.norm(jacobian, axis=0)
    basis, lengths, _ = np.linalg.svd(jacobian / np.maximum(norms, 1e-3), full_matrices=False)
    basis = basis[:, lengths > 1e-8 * lengths[0]]
    left = residuals - basis @ (basis.T @ residuals)
    across = basis.T @ covariance
    within = across @ basis
    mean = np.trace(covariance) - np.trace(within)
    square = np.sum(covariance**2) - 2 * np.sum(across**2) + np.sum(within**2)
    if mean < 1e-6 or square < 1e-12:
        return GoodnessOfFit(0.0, 0.0, 1.0)
    statistic, freedom = float(left @ left * mean / square), float(mean**2 / square)
    return GoodnessOfFit(statistic, freedom, float(chdtrc(freedom, statistic)))
