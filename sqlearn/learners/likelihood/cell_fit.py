"""From tables to a fit: lay them out against the inputs, check them, and estimate."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from oracles.arrays import Floats, Seed
from oracles.distributions import Distribution
from sqlearn.cells.bases import Design, LinearBasis
from sqlearn.cells.layout import FEWEST_CELLS
from sqlearn.cells.score import Kind
from sqlearn.learners.likelihood.balancing import Imbalance
from sqlearn.learners.likelihood.checks import check_cohort, check_features, check_possible, is_far
from sqlearn.learners.likelihood.estimation import Estimation, TwoStepEstimator
from sqlearn.learners.likelihood.model import CellModel, SourceIntercepts
from sqlearn.learners.likelihood.objective import LikelihoodTerm
from sqlearn.learners.likelihood.parameters import FlipModel, Space
from sqlearn.learners.likelihood.population import Population, lay_out
from sqlearn.learners.likelihood.result import LikelihoodFit
from sqlearn.learners.likelihood.summary import constant_fit, summarise
from sqlearn.learners.likelihood.tables import (
    CellTables,
    anchor_rate,
    informative_tables,
    log_odds_offsets,
    rates_differ,
    with_both_labels,
)

_ROWS_FOR_A_CELL = 16
"""Of the product of a table's fragments and the reference rows for each weight."""


@attrs.frozen(eq=False)
class Specification:
    """The model to fit. The fields that `LikelihoodLearner` has too mean the same."""

    inputs: Distribution
    kinds: Sequence[Kind]
    steps: dict[int, Floats]
    """The edges of each feature that has a weight for each level, band, knot or stratum."""
    matched: tuple[int, ...]
    prevalence: float | None
    noise: FlipModel
    rng: Seed
    balance: bool
    design: Design | None = None
    """By default, that of the features which the tables show."""

    def on(self, adjusted: Distribution) -> "Specification":
        return attrs.evolve(self, inputs=adjusted, balance=False, design=None)

    def imbalance(self, whole: Population, unfair: Collection[int] = ()) -> Imbalance | None:
        """Matched controls are a fair sample of nothing."""
        if not self.balance or self.matched:
            return None
        return Imbalance.find(self.inputs, whole, self.prevalence, unfair)

    def laid_out(self, tables: CellTables) -> Population:
        return lay_out(
            self.inputs, tables, self.kinds, self.steps, self.matched, self.rng, self.design
        )


@attrs.frozen(eq=False)
class CellEstimate:
    population: Population
    answered: CellTables
    tables: CellTables
    """Those of ``answered`` that say something about the weights."""
    estimation: Estimation
    label_rate: float

    def fit(self, calibrated_to: float | None, counted: CellTables | None = None) -> LikelihoodFit:
        """The score gives this share of observed positives, if there is one. Separation is judged
        on the tables ``counted``, by default these."""
        tables, answered = self.tables, self.answered
        fit = summarise(
            self.population, tables, self.estimation, self.label_rate, calibrated_to, counted
        )
        left_out = set(answered.sources) - set(tables.sources) if any(tables.sources) else ()
        return attrs.evolve(fit, left_out=tuple(sorted(left_out)))


def fit_cells(model: Specification, answered: CellTables) -> LikelihoodFit:
    if (tables := informative_tables(answered)).only_label is not None:
        return constant_fit(model.laid_out(tables), tables, model.noise)
    rate = anchor_rate(answered.pooled()) if answered.several_sources else None
    laid_out = _checked(model, answered)
    # Where a cohort's tables differ in their label rates, they did not sample the same people.
    fair = model.prevalence is not None or not rates_differ(laid_out.whole.tables)
    if fair and (imbalance := model.imbalance(laid_out.whole)):
        return imbalance.fit(lambda inputs: fit_cells(model.on(inputs), answered))
    if (dense := _without_sparse_cells(laid_out.population, tables)) is not tables:
        laid_out = laid_out._replace(tables=dense, population=model.laid_out(dense))
    return _estimated(model, answered, laid_out, ()).fit(model.prevalence or rate, tables)


def _without_sparse_cells(population: Population, tables: CellTables) -> CellTables:
    """A few fragments reach only a few cells, and so use only those cells' reference rows. Where
    the reference is small too, wider cells gain more from it than they lose in detail."""
    if tables.several_sources or tables.noise.any() or population.closed_form:
        return tables
    affordable = np.floor(tables.sizes * population.detail**2 / _ROWS_FOR_A_CELL).clip(FEWEST_CELLS)
    each = zip(tables.partitions, tables.slices, affordable, strict=True)
    for table, (partition, cells, most) in enumerate(each):
        basis, *others = (population.design.bases[c] for c in partition.focus)
        straight = isinstance(basis, LinearBasis) and partition not in tables.trend_only
        if partition.size > most and straight and not others:
            masses = population.averages.masses[cells]
            groups = np.floor((masses.cumsum() - masses / 2) * most * (1 - 1e-9))
            tables = tables.coarsened(table, np.flatnonzero(np.diff(groups, prepend=-1)))
    return tables


def estimate_cells(
    model: Specification, answered: CellTables, terms: tuple[LikelihoodTerm, ...] = ()
) -> CellEstimate:
    return _estimated(model, answered, _checked(model, answered), terms)


class _LaidOut(NamedTuple):
    tables: CellTables
    """Those that say something about the weights."""
    population: Population
    whole: Population
    """Against all the tables, as if from one source."""
    overall_rate: float


def _checked(model: Specification, answered: CellTables) -> _LaidOut:
    population = model.laid_out(tables := informative_tables(answered))
    # Each source may have its own mix of people. Together they must match the reference.
    whole = model.laid_out(answered.pooled()) if answered.several_sources else population
    overall_rate = model.prevalence or anchor_rate(answered.pooled())
    if model.prevalence is None:
        check_cohort(whole)
    check_features(whole, overall_rate)
    return _LaidOut(tables, population, whole, overall_rate)


def _estimated(
    model: Specification,
    answered: CellTables,
    laid_out: _LaidOut,
    terms: tuple[LikelihoodTerm, ...],
) -> CellEstimate:
    tables, population, whole, overall_rate = laid_out
    label_rate = overall_rate if tables.several_sources else model.prevalence or anchor_rate(tables)
    estimation = _estimate(model, population, label_rate, terms)
    if not tables.exact and is_far(population, estimation.solution.prediction.rates):
        check_possible(whole, overall_rate)
    return CellEstimate(population, answered, tables, estimation, label_rate)


def _estimate(
    model: Specification,
    population: Population,
    label_rate: float,
    terms: tuple[LikelihoodTerm, ...],
) -> Estimation:
    lacking, masses = ~population.tables.has_both_labels, population.averages.masses
    tables = with_both_labels(population.tables, masses, label_rate, population.least_noise)
    offsets, sources = log_odds_offsets(tables, label_rate), None
    if tables.several_sources:
        offsets *= lacking  # The others' shifts are fitted.
        case_control = model.prevalence is not None
        sources = SourceIntercepts.of(tables, tilt=case_control).over(population.rows)
    space = Space(
        population.column_covariance, population.sharpest, model.noise, population.design.curves
    )
    cells = CellModel(population.averages, space, np.exp(offsets)[tables.table_of_cell], sources)
    completed = attrs.evolve(population, tables=tables)
    return TwoStepEstimator(completed, cells, label_rate, terms).estimate()
