"""A fit to whole rows, with any cells that stand beside them."""

import itertools

import attrs
import numpy as np
from scipy.special import logit

from oracles.arrays import Floats
from oracles.distributions import Empirical
from oracles.interface import CellQuery
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.gap_offsets import GapOffsets
from sqlearn.cells.layout import MAX_LISTED_VIEWS
from sqlearn.cells.thinning import SAMPLE_ROWS, few_nodes
from sqlearn.learners.likelihood.cell_fit import Specification, estimate_cells, fit_cells
from sqlearn.learners.likelihood.checks import check_cohort, check_features
from sqlearn.learners.likelihood.estimation import Estimation, TwoStepEstimator
from sqlearn.learners.likelihood.model import CellModel
from sqlearn.learners.likelihood.parameters import CurvedSpace
from sqlearn.learners.likelihood.population import NODES, Population, design_of
from sqlearn.learners.likelihood.result import LikelihoodFit
from sqlearn.learners.likelihood.rows import diagnostics
from sqlearn.learners.likelihood.rows.family import RowQueries, Sum
from sqlearn.learners.likelihood.rows.logistic import MANY_ROWS, fit_logistic
from sqlearn.learners.likelihood.rows.model import CompleteRows, RowsWithGaps
from sqlearn.learners.likelihood.rows.term import RowTerm
from sqlearn.learners.likelihood.summary import summarise, summarise_logistic
from sqlearn.learners.likelihood.tables import CellTables, anchor_rate, ask_tables, one_label

MOST_WEIGHTS_WITH_GAPS = 200
LEAST_ALONE = 200
"""Rows in a table, on average, for those that show one feature to keep their cells."""
SUMMARY_POINTS, MIXTURE_POINTS = 2**14, 2**17
SHARPEST = 100.0


def fit_rows(model: Specification, rows: RowQueries, counted: CellTables) -> LikelihoodFit:
    """``counted`` holds the rows' one-way tables, and any that were published."""
    source = next(view.source for view in rows.oracle.views if view.edges is None)
    has_counts = any(
        view.edges is not None for view in itertools.islice(rows.oracle.views, MAX_LISTED_VIEWS)
    )
    own = [not has_counts or name == source for name in counted.sources]
    margins = counted.only(np.flatnonzero(own))
    published = counted.only(np.flatnonzero(np.logical_not(own))) if has_counts else None
    nodes = model.inputs.nodes(NODES, rng=model.rng)
    observed = {c for partition in counted.partitions for c in partition.focus}
    few = few_nodes(nodes, SAMPLE_ROWS)
    design = design_of(nodes, few, model.kinds, model.steps, model.matched, observed)
    # Rows of one label can only be compared with the reference, as cells are.
    lacking = one_label(margins).any() or not margins.has_both_labels.any()
    wide = rows.function.gaps and design.width > MOST_WEIGHTS_WITH_GAPS
    if lacking or wide or not design.width or (published and published.only_label is not None):
        return fit_cells(model, counted)

    focus, size = rows.family.focus, min(model.inputs.effective_size, len(nodes.weights))
    rows.function.cells = [
        (p.focus[0] if focus is None else focus.index(p.focus[0]), p) for p in margins.partitions
    ]
    rows.function.model = (
        RowsWithGaps.of(design, few_nodes(nodes, MIXTURE_POINTS), min(size, MIXTURE_POINTS))
        if focus is None
        else CompleteRows(design, focus)
    )
    rows = attrs.evolve(rows, undone=counted.disclosed_flips or (0.0, 0.0))
    model, few = attrs.evolve(model, design=design), few_nodes(nodes, SUMMARY_POINTS)
    population = attrs.evolve(model, inputs=Empirical(few.points, few.weights), matched=())
    laid_out = population.laid_out(margins)
    laid_out = attrs.evolve(laid_out, reference_rows=min(size, laid_out.reference_rows))
    return _RowFit(model, rows, laid_out, counted, published).fit()


@attrs.frozen(eq=False)
class _RowFit:
    model: Specification
    rows: RowQueries
    population: Population
    """Against the rows' one-way tables."""
    counted: CellTables
    published: CellTables | None

    @property
    def label_rate(self) -> float:
        return self.model.prevalence or self.rows.counted[1]

    def fit(self) -> LikelihoodFit:
        population, noise = self.population, self.model.noise
        tables, masses = population.tables, population.averages.masses
        suspects = diagnostics.differing(population, tables, masses, self.label_rate)
        if self.published is not None:  # One source among several may have its own mix of people.
            suspects = []
        case_control = self.model.prevalence is not None
        unlike = diagnostics.unexplained(self.rows, population, suspects, case_control=case_control)
        if unlike:
            chosen = attrs.evolve(self.model, matched=()).laid_out(tables.only(unlike))
            if not case_control and np.ptp(tables.sizes) == 0:
                check_cohort(chosen)
            if not self.model.matched:
                check_features(chosen, self.label_rate)
        if suspects and self.model.balance:
            unfair = diagnostics.hidden_selectively(self.rows, population)
            if imbalance := self.model.imbalance(population, unfair):
                return imbalance.fit(
                    lambda inputs: fit_rows(self.model.on(inputs), self.rows, self.counted),
                    spanning=self.rows.function.gaps,
                )
        if self.rows.function.gaps or noise.size or any(noise.known):
            fit = self._penalised()
        else:
            fit = self._logistic(fair=not suspects and not case_control)
        return attrs.evolve(fit, unlike=tuple(tables.partitions[t].focus[0] for t in unlike))

    def _logistic(self, *, fair: bool) -> LikelihoodFit:
        rows, population = self.rows, self.population
        found = fit_logistic(rows, population)
        if fair and rows.counted[0] > MANY_ROWS:
            residuals = diagnostics.of_inputs(population, found.coefficients)
        else:
            parameters = np.pad(found.coefficients, (0, 3))
            fitted = np.eye(len(parameters), len(found.coefficients))
            residuals = diagnostics.of_rows(
                rows, population.tables, parameters, fitted, 0 * parameters
            )
        fit = summarise_logistic(
            population, found.coefficients, found.limits, found.separated, self.model.prevalence
        )
        return attrs.evolve(
            fit,
            status="converged" if found.converged else "iteration limit",
            tables=tuple(diagnostics.rate_tables(population, residuals)),
            goodness=residuals.goodness,
        )

    def _penalised(self) -> LikelihoodFit:
        """Rows get offsets if their labels depend on the gaps, beyond what values explain."""
        model, population, published = self.model, self.population, self.published
        alone = None if published else self._alone()
        cells, rows = published or alone, attrs.evolve(self.rows, narrowest=2 if alone else 1)
        start = np.zeros(rows.model.parameters - population.design.width - 3)
        start[0] = logit(rows.counted[1]) - logit(model.prevalence or rows.counted[1])
        overall = np.eye(len(start), 1)
        own_level = cells is not None and (published or model.prevalence) is not None
        term = RowTerm(rows, start, overall[:, : int(own_level)])
        directions = self._gap_offsets(len(start))
        if alone and not own_level:
            directions = np.column_stack([overall, directions])

        for _ in range(2):
            estimate = None if cells is None else estimate_cells(model, cells, (term,))
            estimation = estimate.estimation if estimate else self._without_cells(term)
            at = estimation.solution.prediction
            if not (directions.size and (freed := term.with_offsets_needed(at, directions))):
                break
            term, directions = freed, directions[:, :0]
        rate = model.prevalence
        if estimate and (term.free.size or estimate.answered.several_sources):
            rate = rate or (anchor_rate(self.counted.pooled()) if published else self.label_rate)
        fit = (
            estimate.fit(rate, self.counted)
            if estimate
            else summarise(population, population.tables, estimation, self.label_rate, rate)
        )
        # Beside cells or in a case-control study, offsets tell how the rows were sampled.
        if term.shrinkage and cells is None and model.prevalence is None:
            fit = attrs.evolve(fit, gap_offsets=self._for_predictions(term.sums(at).parameters))
        return self._described(fit, term, estimation, has_cells=estimate is not None)

    def _for_predictions(self, parameters: Floats) -> GapOffsets:
        """Where no row is complete, a sum of offsets would only guess at such a row's level."""
        overall = self.population.design.width + 3
        complete = attrs.evolve(self.rows, narrowest=len(self.population.tables.partitions))
        seen = complete.sums(Sum.NEWTON, parameters).information[overall, overall]
        base, *hidden = parameters[overall:].tolist()
        return GapOffsets(tuple(hidden), base, float(base * seen / (seen + 1)))

    def _described(
        self, fit: LikelihoodFit, term: RowTerm, estimation: Estimation, *, has_cells: bool
    ) -> LikelihoodFit:
        population, at = self.population, estimation.solution.prediction
        parameters, fitted = term.sums(at).parameters, term.directions(estimation.solution.space)
        shifts = parameters[-len(term.offsets) :] - term.offsets
        offsets = np.pad(shifts, (len(parameters) - len(shifts), 0))
        level = float(shifts[0] + shifts[1:] @ self._hidden_shares()[: len(shifts) - 1])
        if self.published is not None:  # The rows' own level is that of one more source.
            offsets[-len(shifts)] -= level
        offsets[np.abs(offsets) < 1e-12] = 0
        residuals = diagnostics.of_rows(term.rows, population.tables, parameters, fitted, offsets)
        beside = fit.tables if has_cells and self.published is None else ()
        tables = tuple(diagnostics.rate_tables(population, residuals, beside))
        if self.published is not None:
            share = self.rows.counted[0] / (self.rows.counted[0] + self.published.sizes.max())
            tables = tuple(
                attrs.evolve(table, intercept=table.intercept - level * share)
                for table in (*fit.tables, *(attrs.evolve(t, intercept=level) for t in tables))
            )
        tests = [residuals.goodness, *[fit.goodness] * has_cells]
        worst = min(tests, key=lambda test: test.p_value)
        goodness = attrs.evolve(worst, p_value=min(worst.p_value * len(tests), 1))
        return attrs.evolve(fit, tables=tables, goodness=goodness)

    def _without_cells(self, term: RowTerm) -> Estimation:
        population = self.population
        space = CurvedSpace(
            population.column_covariance, SHARPEST, self.model.noise, population.design.curves
        )
        cells = CellModel(population.sample, space, np.ones(len(population.tables.totals)))
        return TwoStepEstimator(population, cells, self.label_rate, (term,)).of_terms_alone()

    def _hidden_shares(self) -> Floats:
        hidden, tables = np.ones(len(self.model.kinds)), self.population.tables
        hidden[[p.focus[0] for p in tables.partitions]] -= tables.sizes / self.rows.census[0, 0]
        return hidden

    def _gap_offsets(self, size: int) -> Floats:
        """A direction for each feature that only some rows hide. Each leaves the mean offset."""
        if size == 1:
            return np.empty((1, 0))
        hidden = self._hidden_shares()
        return np.vstack([-hidden, np.eye(len(hidden))])[:, (hidden > 1e-9) & (hidden < 1 - 1e-9)]

    def _alone(self) -> CellTables | None:
        """The cells of the rows that show one feature, if those are many and a fair sample.

        Cells need no mixture for the inputs, but cannot allow for gaps that depend on values.
        """
        rows, population, tables = self.rows, self.population, self.population.tables
        sizes = rows.census[1:, 0]
        if not sizes.any() or sizes[sizes > 0].mean() < LEAST_ALONE:
            return None
        queries = [CellQuery(p.focus, p.edges, alone=True) for p in tables.partitions]
        queries = [query for query in queries if sizes[query.focus[0]]]
        if not all(map(rows.oracle.can_answer, queries)):
            return None
        if not 0 < attrs.evolve(rows, narrowest=2).counted[1] < 1:
            return None
        alone, nodes = ask_tables(rows.oracle, self.model.kinds, queries), population.nodes
        masses = CellAverages.of(nodes.points, nodes.weights, alone.partitions).masses
        unfair = diagnostics.differing(population, alone, masses, self.label_rate)
        return None if unfair or not alone.has_both_labels.all() else alone
