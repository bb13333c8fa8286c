"""The covariance of the cells' residuals: from the fragments, and from the reference."""

from typing import Any

import attrs
import numpy as np
from scipy.special import chdtrc

from oracles.arrays import Bools, Floats
from sqlearn.cells.one_way import one_way
from sqlearn.cells.ranks import normal_scores
from sqlearn.cells.score import sigmoid
from sqlearn.learners.likelihood.algebra import orthonormal_basis, solve_both_sides, solved_trace
from sqlearn.learners.likelihood.model import CellModel, Prediction, flipped, tilted
from sqlearn.learners.likelihood.objective import Mahalanobis, ReferenceNoise
from sqlearn.learners.likelihood.population import DesignRows, Population
from sqlearn.learners.likelihood.result import GoodnessOfFit
from sqlearn.learners.likelihood.tables import CellTables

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
    fragments: Floats | None
    """None if no two tables share a row."""
    reference: Floats
    rows: int
    """The distinct rows behind them."""


@attrs.frozen(eq=False)
class Variances:
    """A residual's variance is ``fragments + share * reference``, where ``share`` is 1 / rows."""

    fragments: Floats
    drawn: Floats
    """The part of ``fragments`` that tables with the same rows share. Added noise is not."""
    reference: Floats
    used: Bools

    def scales(self, share: float) -> Floats:
        return np.where(self.used, (self.fragments + share * self.reference) ** -0.5, 0)

    def parts(self, correlations: Correlations, rows: Any) -> tuple[Floats, Floats]:
        """The two covariances of the combinations of residuals in the sparse matrix ``rows``."""
        if correlations.fragments is None:
            own = (_scaled(rows, self.fragments) @ rows.T).toarray()
        else:
            own = _combined(_scaled(rows, np.sqrt(self.drawn)), correlations.fragments)
            own += (_scaled(rows, self.fragments - self.drawn) @ rows.T).toarray()
        return own, _combined(_scaled(rows, np.sqrt(self.reference)), correlations.reference)

    def whitened(self, correlations: Correlations, share: float, loss: Mahalanobis) -> Floats:
        """The covariance of the residuals once this loss has whitened them."""
        own, borrowed = self.parts(correlations, loss.combinations)
        return solve_both_sides(loss.factor, own + share * borrowed)


def _scaled(rows: Any, scales: Floats) -> Any:
    """``rows * scales``, which SciPy would take through two changes of format."""
    return type(rows)((rows.data * scales[rows.indices], rows.indices, rows.indptr), rows.shape)


def _combined(rows: Any, matrix: Floats) -> Floats:
    return np.asarray(rows @ (rows @ matrix).T)


def working_loss(
    population: Population,
    model: CellModel,
    at: Prediction,
    variances: Variances,
    correlations: Correlations,
    share: float,
) -> Mahalanobis:
    from scipy.linalg import cholesky

    tables, scales = population.tables, variances.scales(share)
    rows = _scaled(_combinations(population, scales, at.rates), scales)
    own, borrowed = variances.parts(correlations, rows)
    matrix = own + share * borrowed
    # Correlations from few rows are shrunk toward independence before they are inverted.
    matrix *= 1 - min(max(len(matrix) / correlations.rows, 0.01), 0.3)
    np.fill_diagonal(matrix, 1)
    if (model.odds_ratios != 1).any():
        in_table = tables.table_of_cell[:, None] == np.arange(len(tables.partitions))
        shifts = rows @ (in_table * (OFFSET_SLACK * at.rates * (1 - at.rates))[:, None])
        matrix += shifts @ shifts.T
    if model.sources is not None:
        moves = rows @ model.sources.directions(model.shift_slopes(at))
        basis, lengths, _ = np.linalg.svd(moves, full_matrices=False)
        basis = SOURCE_SLACK * basis[:, lengths > 1e-9 * lengths[0]]
        matrix += basis @ basis.T
    factor = cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    # Each cell's weight in the loss, scaled to allow for the correlations.
    weights = np.bincount(rows.indices, rows.data**2, len(scales)).astype(np.float64)
    weights *= solved_trace(factor, borrowed) / (weights @ variances.reference or 1)
    costs = (
        weights * (model.tilt_slopes(at) / np.where(variances.used, model.averages.masses, 1)) ** 2
    )
    noise = ReferenceNoise(population.sample, costs, population.least_noise)
    return Mahalanobis(at.rates + tables.residuals(at.rates), rows, factor, noise)


def cell_correlations(
    tables: CellTables, sample: DesignRows, model: CellModel, at: Prediction
) -> Correlations:
    """A row adds to one cell of each table that counts it, and so does a row of the reference."""
    log_odds = sample.design @ at.coefficients
    rates = flipped(sigmoid(log_odds), at.flips)
    reference = sample.correlation(sample.cells.deviations(rates))
    fragments = None
    if tables.shares_rows:
        # Tables that share rows sample the labels alike.
        tilt = float(np.exp(np.log(model.odds_ratios) @ tables.totals / tables.totals.sum()))
        means = tilted(sample.cells.means(rates), np.full(sample.cells.size, tilt))[
            sample.cells.cells
        ]
        fragments = sample.correlation(
            np.sqrt(tilt * rates)[:, None] * (1 - means), np.sqrt(1 - rates)[:, None] * means
        )
        fragments *= tables.overlap[tables.table_of_cell][:, tables.table_of_cell]
    return Correlations(fragments, reference, len(np.unique(log_odds.round(9))))


def working_variances(
    population: Population, model: CellModel, at: Prediction, used: Bools
) -> Variances:
    """For weighting the cells: cautious, and the same for integer weights as for repeated rows."""
    sample = population.sample
    rates = flipped(sample.row_risks(at.coefficients), at.flips)
    within = np.maximum(sample.cells.means(rates**2) - sample.cells.means(rates) ** 2, 0)
    within += VARIANCE_FLOOR * within @ sample.masses / len(population.tables.partitions)
    return _variances(population.tables, model, at, used, within)


def sampling_variances(
    population: Population, model: CellModel, at: Prediction, used: Bools
) -> Variances:
    """For intervals. A survey row counts by its squared weight, as in Kish's effective size."""
    cells, means = population.rows.cells, at.population_rates
    rates = flipped(population.rows.row_risks(at.coefficients), at.flips)
    relative = cells.weights / (cells.weights @ cells.weights)
    within = cells.means(relative * rates**2) - 2 * means * cells.means(relative * rates)
    within = np.maximum(within + means**2 * cells.means(relative), 0)
    rows = np.where(used, model.averages.masses, 1) * population.reference_rows
    within += within @ cells.masses / len(population.tables.partitions) / np.maximum(rows, 1)
    return _variances(population.tables, model, at, used, within)


def _variances(
    tables: CellTables, model: CellModel, at: Prediction, used: Bools, within: Floats
) -> Variances:
    reference = within * model.tilt_slopes(at) ** 2 / np.where(used, model.averages.masses, 1)
    return Variances(*tables.rate_variances(at.rates), reference, used)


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
    basis = orthonormal_basis(jacobian / np.maximum(norms, 1e-3))
    left = residuals - basis @ (basis.T @ residuals)
    across = basis.T @ covariance
    within = across @ basis
    mean = np.trace(covariance) - np.trace(within)
    square = np.sum(covariance**2) - 2 * np.sum(across**2) + np.sum(within**2)
    if mean < 1e-6 or square < 1e-12:
        return GoodnessOfFit(0.0, 0.0, 1.0)
    statistic, freedom = float(left @ left * mean / square), float(mean**2 / square)
    return GoodnessOfFit(statistic, freedom, float(chdtrc(freedom, statistic)))


def _combinations(population: Population, scales: Floats, rates: Floats) -> Any:
    """Orthonormal rows that combine standardised residuals, as a sparse matrix.

    A cell's sensitivity to the weights is a mean over its reference rows. When those are few it
    is mostly noise, which fitting every cell would mistake for information.
    """
    from scipy.sparse import csr_array

    tables, masses, blocks = population.tables, population.averages.masses, []
    trends = [
        p in tables.trend_only and population.design.bases[p.focus[0]].smooth
        for p in tables.partitions
    ]
    # Rebuilt tables' totals differ only by their invented cells, so just one total is fitted,
    # unless each table has an intercept of its own to take up the difference.
    totalled = not all(trends)
    for partition, cells, trend in zip(tables.partitions, tables.slices, trends, strict=True):
        used, limits = scales[cells] > 0, population.resolution(partition)
        if not trend and tuple(limits) == partition.shape:
            blocks.append(np.eye(partition.size)[used])
            continue
        shares = masses[cells].reshape(partition.shape)
        margins = (one_way(shares, axis) for axis in range(shares.ndim))
        basis, *others = map(_polynomials, margins, limits)
        for other in others:
            basis = np.asarray(np.kron(basis, other))
        # The score of a logistic regression weights each cell's residual by its rows.
        rows = tables.shares[cells] / np.where(used, scales[cells], np.inf)
        if trend:
            values = population.nodes.points[:, partition.focus[0]]
            means = population.rows.cells.means(values / values.std())[cells]
            # About this centre, the trend does not move with the table's offset.
            slopes = (tables.shares * rates * (1 - rates))[cells] * used + 1e-300
            basis = np.vander(means - np.average(means, weights=slopes), 2)
            basis = basis[:, :1] if totalled and not tables.several_sources else basis
            totalled = True
        weighted = basis * rows[:, None]
        vectors, lengths, _ = np.linalg.svd(weighted, full_matrices=False)
        blocks.append(vectors[:, lengths > 1e-6 * lengths[0]].T)
    columns = [
        np.arange(block.size) % block.shape[1] + start
        for block, start in zip(blocks, tables.starts[:-1], strict=True)
    ]
    lengths = np.repeat([block.shape[1] for block in blocks], list(map(len, blocks)))
    entries = np.concatenate(blocks, axis=None), np.concatenate(columns), np.r_[0, lengths.cumsum()]
    combinations = csr_array(entries, (len(lengths), len(scales)))
    combinations.eliminate_zeros()
    return combinations


def _polynomials(shares: Floats, limit: int) -> Floats:
    """In each cell's normal score, which is close to its mean for a well-behaved feature."""
    if limit >= len(shares):
        return np.eye(len(shares))
    scores = normal_scores(shares, 1e-4)
    return np.asarray(np.polynomial.chebyshev.chebvander(scores / 2, limit - 1))
