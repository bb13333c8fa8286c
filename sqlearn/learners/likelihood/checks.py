"""Do the fragments come from the population that the reference describes?"""

import math

import numpy as np
from scipy.special import logit

from oracles.arrays import Floats
from sqlearn.cells.one_way import one_way
from sqlearn.cells.thinning import SAMPLE_ROWS
from sqlearn.learners.likelihood.departure import PLAIN_OVERSAMPLING, looks_oversampled
from sqlearn.learners.likelihood.model import tilted
from sqlearn.learners.likelihood.population import Population
from sqlearn.learners.likelihood.result import (
    FALSE_REFUSAL,
    SIGMAS,
    FeatureMismatch,
    ImpossibleCounts,
    OversampledCases,
)
from sqlearn.learners.likelihood.tables import (
    CellTables,
    log_odds_offsets,
    one_label,
    rates_differ,
    table_rates,
)

PLAIN_MISMATCH = 0.25
"""The share of a table's rows that must be in the wrong cells; a shift of 0.64 SD moves as many."""
PLAIN_CONTRADICTION = 0.05
"""In a cell's label rate. A reference that is slightly off is noted, and not refused."""


def check_labels(tables: CellTables, *, case_control: bool) -> None:
    if not tables.totals.any():
        raise ValueError("Every count is 0, so there is nothing to fit.")
    if case_control and tables.only_label is not None:
        raise ValueError(
            f"Every row that shows a feature has the label {tables.only_label}; "
            "a case-control study needs rows of both labels."
        )


def label_shares(tables: CellTables) -> tuple[Floats, Floats]:
    """Each label's rows in each table, and how they are spread over that table's cells."""
    labelled = tables.labelled.T
    rows = np.add.reduceat(labelled, tables.starts[:-1], axis=1)
    rows = np.where(rows > 0, rows, np.inf)
    return rows, labelled / rows[:, tables.table_of_cell]


def check_features(population: Population, rate: float) -> None:
    """Refuse the feature whose two labels, mixed at ``rate``, are furthest from the inputs."""
    tables, masses, reference_rows = (
        population.tables,
        population.averages.masses,
        population.reference_rows,
    )
    rows, shares = label_shares(tables)
    misplaced = np.zeros(len(tables.partitions))
    # Each label alone must fit inside the reference too, even if the other is scarce.
    for mix in np.array([[1 - rate, rate], [1 - rate, 0], [0, rate]]):
        excess = tables.by_table(np.maximum(mix @ shares - masses, 0))
        variance = mix**2 @ (1 / rows) + 1 / reference_rows
        by_chance = np.sqrt(variance) * tables.by_table(np.sqrt(masses)) / 2
        # McDiarmid's inequality: one row moves the excess by at most its own weight.
        beyond = excess - by_chance > np.sqrt(variance * math.log(1 / FALSE_REFUSAL) / 2)
        plain = beyond & (excess - by_chance > PLAIN_MISMATCH)
        misplaced = np.maximum(misplaced, np.where(plain, excess, 0))
    # Rare cases hardly show in the mixture, but they cannot lie where the reference never goes.
    for label_rows, spread, share in zip(rows, shares, (1 - rate, rate), strict=True):
        outside = tables.by_table(spread * (masses == 0))
        enough = np.minimum(label_rows, reference_rows * share) > -2 * math.log(FALSE_REFUSAL)
        plain = enough & (outside > 1 / 2)
        misplaced = np.maximum(misplaced, np.where(plain, outside, 0))
    if misplaced.any():
        raise _mismatch(tables, masses, np.array([1 - rate, rate]) @ shares, misplaced)


def _mismatch(
    tables: CellTables, masses: Floats, mixed: Floats, misplaced: Floats
) -> FeatureMismatch:
    table = int(misplaced.argmax())
    partition, cells = tables.partitions[table], tables.slices[table]
    gaps = (mixed[cells] - masses[cells]).reshape(partition.shape)
    margins = [one_way(gaps, axis) for axis in range(gaps.ndim)]
    axis = int(np.argmax([np.abs(margin).sum() for margin in margins]))
    return FeatureMismatch(
        partition.focus[axis],
        f"disagrees with the reference: {misplaced[table]:.0%} of its labelled rows would have to "
        "change value to match it. Check that both use the same units and coding, and describe "
        "the same population, or leave this feature out.",
    )


def check_cohort(population: Population) -> None:
    """Refuse tables that match the reference only at another mix of the two labels.

    In a cohort, a table's cell totals are independent of the contrast between its labels. If one
    label is oversampled, they depart from the reference along that contrast, by the gap in rates.
    """
    tables, masses, reference_rows = (
        population.tables,
        population.averages.masses,
        population.reference_rows,
    )
    rows, (negatives, positives) = label_shares(tables)
    pooled, table_of = tables.pooled_rate, tables.table_of_cell
    mixed = (1 - pooled) * negatives + pooled * positives
    sizes = 1 / (np.array([1 - pooled, pooled]) ** 2 @ (1 / rows) + 1e-300)
    sizes = np.where(np.isfinite(rows).all(axis=0), sizes, 0)
    precisions = sizes[table_of] / np.maximum((mixed + masses) / 2, 1e-12)
    contrast, departure = positives - negatives, mixed - masses
    contrast_noise = negatives / rows[0, table_of] + positives / rows[1, table_of]
    along, length = precisions @ (contrast * departure), precisions @ (contrast**2 - contrast_noise)
    if length <= 0:
        return
    implied = min(max(pooled - along / length, 1e-3 * pooled), 1 - 1e-3 * (1 - pooled))
    rates = table_rates(tables) if rates_differ(tables) else np.array([pooled])
    nearest = np.clip(implied, rates.min(), rates.max())
    if abs(logit(nearest) - logit(implied)) > PLAIN_OVERSAMPLING:
        sample = population.sample.cells
        each = np.cov((precisions * contrast)[sample.cells].T, aweights=sample.weights, ddof=0)
        root = np.sqrt(np.maximum(sizes, 1))
        variance = np.sum(each * (tables.overlap / np.outer(root, root) + 1 / reference_rows))
        if along**2 > SIGMAS**2 * variance and looks_oversampled(population, nearest, implied):
            raise OversampledCases(pooled, implied)


def is_far(population: Population, rates: Floats) -> bool:
    """A fit is itself a labelling, so only counts that are far from its rates can be impossible."""
    gaps = np.abs(population.tables.rates - rates)
    return bool(gaps.max() > PLAIN_CONTRADICTION and (gaps > _rate_allowances(population)).any())


def _rate_allowances(population: Population) -> Floats:
    """How far each cell's label rate may be from a true labelling's on the thinned reference."""
    tables = population.tables
    reference_rows = min(population.reference_rows, SAMPLE_ROWS) * population.sample.masses
    noise = 4 * tables.rate_variances(np.full(len(tables.totals), 0.5))[0]
    noise += 1e9 * (tables.totals == 0) + 1 / np.maximum(reference_rows, 1e-9)
    hoeffding = np.sqrt(noise * math.log(2 * len(noise) / FALSE_REFUSAL) / 2)
    return np.asarray(PLAIN_CONTRADICTION + hoeffding)


def check_possible(population: Population, rate: float) -> None:
    """Refuse counts that no labelling gives, by a linear program over each row's risk."""
    from scipy.optimize import linprog
    from scipy.sparse import block_array

    tables, table_of = population.tables, population.tables.table_of_cell
    allowed = _rate_allowances(population)
    tilts = np.exp(-log_odds_offsets(tables, rate))[table_of]
    lows, highs = (tilted(np.clip(tables.rates + gap, 0, 1), tilts) for gap in (-allowed, allowed))
    unseen = one_label(tables) | [p in tables.trend_only for p in tables.partitions]
    cells = np.flatnonzero((allowed < 1) & ~unseen[table_of])
    if not len(cells):
        return
    means, ones = population.sample.cells.averaging()[cells], np.ones((len(cells), 1))
    # The last variable is how much further the worst cell must be allowed to stray.
    result = linprog(
        np.append(np.zeros(means.shape[1]), 1),
        A_ub=block_array([[means, -ones], [-means, -ones]]),
        b_ub=np.r_[highs[cells], -lows[cells]],
        bounds=(0, 1),
    )
    if result.success and result.fun > 1e-6:
        binding = np.tile(table_of[cells], 2)[result.ineqlin.marginals < -1e-9]
        raise ImpossibleCounts(
            tuple(sorted({c for t in binding for c in tables.partitions[t].focus}))
        )
