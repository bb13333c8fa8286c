"""How well a fit to rows explains them, and whether they agree with the reference."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np
from scipy.special import chdtrc, chdtri, logit

from oracles.arrays import Floats
from sqlearn.cells.score import sigmoid
from sqlearn.geometry.whitening import whitening
from sqlearn.learners.likelihood.checks import label_shares
from sqlearn.learners.likelihood.population import Population
from sqlearn.learners.likelihood.result import SIGMAS, GoodnessOfFit, TableFit
from sqlearn.learners.likelihood.rows.family import RowQueries, Sum
from sqlearn.learners.likelihood.summary import table_fits
from sqlearn.learners.likelihood.tables import CellTables
from sqlearn.losses.margins import margins_differ

_LEAST_VARIANCE = 3.0
"""Of a cell's positives, for its residual to be near enough normal."""
_SELECTIVE_LEVEL = 0.01
_SLACK = 0.1
"""In SDs of the shown values: what extrapolating to the hidden ones may be off by."""


@attrs.frozen(eq=False)
class Residuals:
    """For each cell of the one-way tables: its rows, their positives, and the fitted positives."""

    totals: Floats
    positives: Floats
    expected: Floats
    offsets: Floats
    """For each table, the mean offset of its rows."""
    goodness: GoodnessOfFit


def of_rows(
    rows: RowQueries, tables: CellTables, parameters: Floats, fitted: Floats, offsets: Floats
) -> Residuals:
    """One pass. Each row has its own fitted rate, so gaps that depend on values do no harm.

    The columns of ``fitted`` span the parameters that were free, and ``offsets`` is the part of
    ``parameters`` to report as such.
    """
    total, size = rows.total(Sum.BY_CELL, parameters), len(tables.totals)
    weighted, (positives, expected, totals) = total[:-3], total[-3:]
    across, score = fitted.T @ weighted[:, :size], (positives - expected)[size:] @ fitted
    information = fitted.T @ weighted[:, size:] @ fitted
    scales = np.sqrt(np.maximum(information.diagonal(), 1e-300))
    inverse = np.linalg.pinv(information / np.outer(scales, scales), 1e-10, hermitian=True)
    regression = inverse / np.outer(scales, scales) @ across
    variances = weighted[rows.model.design.width + 3, :size]
    residuals, tests = (positives - expected)[:size] - score @ regression, []
    for cells in tables.slices:
        used = cells.start + np.flatnonzero(variances[cells] > _LEAST_VARIANCE)
        roots = np.sqrt(variances[used])
        absorbed = across[:, used].T @ regression[:, used] / np.outer(roots, roots)
        # The other directions are too nearly what the weights fit.
        free = whitening(np.eye(len(used)) - absorbed, 0.2)
        tests.append((residuals[used] / roots @ free) ** 2)
    means = tables.by_table(offsets @ weighted[:, :size]) / (tables.by_table(variances) + 1e-300)
    return Residuals(totals[:size], positives[:size], expected[:size], means, _worst(tests))


def of_inputs(population: Population, coefficients: Floats) -> Residuals:
    """With no pass, for rows that are spread as the inputs are."""
    tables, cells = population.tables, population.rows.cells
    risks = sigmoid(population.rows.design @ coefficients)
    means, squares = cells.means(risks), cells.means(risks**2)
    drawn = tables.totals * (means - squares)
    reference_rows = np.maximum(cells.masses * population.reference_rows, 1)
    variances = (
        drawn + tables.totals**2 * (squares - means**2 + 1 / reference_rows) / reference_rows
    )
    terms = (tables.positives - tables.totals * means) ** 2 / np.maximum(variances, 1e-300)
    tests = [terms[part][drawn[part] > _LEAST_VARIANCE] for part in tables.slices]
    zeros = np.zeros(len(tests))
    return Residuals(tables.totals, tables.positives, tables.totals * means, zeros, _worst(tests))


def _worst(tests: Sequence[Floats]) -> GoodnessOfFit:
    """Each table's squared standard residuals give a test. Bonferroni's rule joins them."""
    found = [(chdtrc(len(each), each.sum()), each.sum(), len(each)) for each in tests if len(each)]
    p_value, statistic, freedom = min(found, default=(1.0, 0.0, 0))
    count = len(found) or 1
    return GoodnessOfFit(float(statistic), float(freedom), float(min(p_value * count, 1)), count)


def rate_tables(
    population: Population, residuals: Residuals, beside: Sequence[TableFit] = ()
) -> Iterator[TableFit]:
    """The tables of all the rows. Those ``beside`` count the ones that ``residuals`` leave out."""
    tables, expected = population.tables, residuals.expected.copy()
    for table in beside:
        cells = tables.slices[[p.focus for p in tables.partitions].index(table.focus)]
        rates = np.nan_to_num(np.array(table.fitted, dtype=np.float64))
        expected[cells] += rates * table.shares * (table.size or 0)
    rates = np.clip(expected / np.maximum(tables.totals, 1e-300), 0, 1)
    masses, offsets = population.averages.masses, residuals.offsets
    for fit in table_fits(tables, masses, rates, offsets, 0 * offsets):
        fitted = zip(fit.fitted, fit.observed, strict=True)
        yield attrs.evolve(fit, fitted=tuple(None if o is None else f for f, o in fitted))


def differing(population: Population, tables: CellTables, masses: Floats, rate: float) -> list[int]:
    """The tables whose labels, mixed at ``rate``, are not spread as ``masses`` are."""
    rows, shares = label_shares(tables)
    mix, found = np.array([1 - rate, rate]), []
    sizes, mixed = 1 / (mix**2 @ (1 / rows)), mix @ shares
    for table, cells in enumerate(tables.slices):
        if np.isfinite(rows[:, table]).all() and margins_differ(
            mixed[cells],
            sizes[table],
            masses[cells],
            population.reference_rows,
            features=len(sizes),
        ):
            found.append(table)
    return found


def hidden_selectively(rows: RowQueries, population: Population) -> set[int]:
    """The features whose gaps depend on other values or on the label, so that the rows which show
    them are no fair sample. One pass compares the rows that hide each feature with the rest."""
    tables, total = population.tables, rows.census[0, 0]
    partial = {
        p.focus[0] for p, n in zip(tables.partitions, tables.sizes, strict=True) if n < 0.99 * total
    }
    if not (partial and rows.function.gaps):
        return set()
    counts, sums, squares = np.hsplit(rows.total(Sum.BY_GAP, np.empty(0)), 3)
    known = np.maximum(counts[0], 1)
    means = sums[0] / known
    sizes = counts[1:] * (1 - counts[1:] / known)
    variances = sizes * np.maximum(squares[0] / known - means**2, 0)
    tested = variances > _LEAST_VARIANCE
    gaps = (sums[1:] - counts[1:] * means) ** 2
    beyond = tested & (gaps > variances * chdtri(1, _SELECTIVE_LEVEL / max(tested.sum(), 1)))
    return partial & set(np.flatnonzero(beyond.any(axis=1)).tolist())


def unexplained(
    rows: RowQueries, population: Population, suspects: list[int], *, case_control: bool
) -> list[int]:
    """Of tables that differ from the inputs, those for which gaps cannot be the cause.

    Where gaps depend on shown values, the rows that show a feature are still part of the
    population, and the feature has the inputs' mean once its gaps are filled.
    """
    tables, design, total = population.tables, population.design, rows.census[0, 0]
    partial = [table for table in suspects if tables.sizes[table] < 0.99 * total]
    shifts = np.zeros(design.width)
    if partial and not case_control:
        constant = np.zeros(rows.model.parameters)
        constant[design.width] = logit(tables.pooled_rate)
        sums = attrs.evolve(rows, narrowest=1).sums(Sum.NEWTON, constant).information[design.width]
        shifts = sums[: design.width] / sums[design.width]
        shifts -= population.nodes.weights @ population.rows.design[:, :-1]
        shifts = np.abs(shifts) / np.sqrt(population.column_covariance.diagonal())

    def explained(table: int) -> bool:
        cells, share = tables.slices[table], tables.sizes[table] / total
        masses, chance = (
            population.averages.masses[cells],
            1 / total + 1 / population.reference_rows,
        )
        most = masses + SIGMAS * np.sqrt(masses * chance) + SIGMAS**2 * chance
        fits_inside = case_control or (tables.totals[cells] / total <= most).all()
        own = shifts[design.parts[tables.partitions[table].focus[0]][1]]
        return bool(fits_inside and (own <= _SLACK * share**0.5 + SIGMAS * chance**0.5).all())

    return [table for table in suspects if not (table in partial and explained(table))]
