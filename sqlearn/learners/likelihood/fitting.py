"""From counts to parameters: a binomial fit, then least squares with the cells' covariance."""

import functools

import attrs
import numpy as np
from scipy.special import logit

from oracles.arrays import Bools, Floats
from sqlearn.cells.thinning import SAMPLE_ROWS
from sqlearn.learners.likelihood.covariance import (
    SOURCE_SLACK,
    Correlations,
    Variances,
    apparent_share,
    cell_correlations,
    goodness_of_fit,
    sampling_variances,
    working_loss,
    working_variances,
)
from sqlearn.learners.likelihood.intervals import (
    CHI_SQUARED_95,
    COLLINEAR_DISCOUNT,
    Uncertainty,
    sandwich,
)
from sqlearn.learners.likelihood.losses import Deviance, Loss
from sqlearn.learners.likelihood.model import PROBIT_VARIANCE, CellModel, gain
from sqlearn.learners.likelihood.prior import likely_shape
from sqlearn.learners.likelihood.result import GoodnessOfFit
from sqlearn.learners.likelihood.solver import SETTLED, Solution, solve
from sqlearn.learners.likelihood.study import Study

RARE_LABEL = 0.15
FLOOR_EVIDENCE = 9.5
"""The chi-squared that a flip rate must gain where a label is rare, since there it is a floor under
every risk. Chance gives as much once in a thousand."""
_ROUGHLY = 1.0
_MOST_SHARED_NOISE = 4
_SOURCE_ROUNDS, _SHIFT_STEPS = 8, 15


@attrs.frozen(eq=False)
class Estimation:
    solution: Solution
    uncertainties: list[Uncertainty]
    """First of the fit with a free flip rate. A weight's interval spans those of all."""
    goodness: GoodnessOfFit
    model: CellModel


@attrs.frozen(slots=False, eq=False)
class Problem:
    study: Study
    model: CellModel
    label_rate: float
    """The share of observed positives in the population."""

    def estimate(self) -> Estimation:
        study, counts = self.study, self.study.counts
        if self.model.sources is not None:
            return self._with_intercepts()
        if not study.closed_form:
            return self._refine(self._rough_fit())
        loss = Deviance(counts.rates, counts.totals * self._used)
        free = self._binomial_fit(self.model, loss, SETTLED)
        covariance = np.diag(self._used.astype(np.float64))
        if not counts.shares_rows and not (goodness := self._goodness(loss, free, covariance)).poor:
            return self._conclude(loss, free, covariance, goodness)
        return self._refine(free)

    def _with_intercepts(self) -> Estimation:
        """Alternate between the weights and the sources' intercepts, until these stay put."""
        problem = self._with_shifts(self._constant_rule(self.model))[0]
        free = problem._rough_fit()
        for rounds in range(_SOURCE_ROUNDS + 1):
            problem, start, moved = problem._with_shifts(free.parameters)
            free = attrs.evolve(free, prediction=problem.model.predict(start))
            if (rounds and moved < 1) or rounds == _SOURCE_ROUNDS:
                break
            free = problem._least_squares(free)[0]
        estimation = problem._refine(free)
        solution = estimation.solution
        settled = solution.converged and moved < SOURCE_SLACK / 10
        return attrs.evolve(estimation, solution=attrs.evolve(solution, converged=settled))

    def _with_shifts(self, parameters: Floats) -> tuple["Problem", Floats, float]:
        """Shifts that give each source its number of positives, by Newton's method; the parameters
        with the mean shift in their intercept; and the largest move, in standard errors."""
        model, counts, sources = self.model, self.study.counts, self.model.sources
        assert sources is not None
        totals, shifts = counts.totals * self._used, sources.shifts
        for _ in range(_SHIFT_STEPS):
            model = model.shifted(shifts)
            at = model.predict(parameters)
            gaps = np.bincount(sources.of_cell, totals * (counts.rates - at.rates))
            # The floor stops a source with fewer positives than flips give from running away.
            slopes = np.bincount(sources.of_cell, totals * model.shift_slopes(at)) + 0.1
            steps = np.clip(gaps / slopes, -1, 1)
            shifts = shifts + steps
            if (steps**2 * slopes).max() < 0.01:
                break
        mean, parameters = sources.shares @ shifts, parameters.copy()
        if sources.tilt:  # The population keeps its prevalence, and the tables take the mean.
            model = attrs.evolve(model, odds_ratios=model.odds_ratios * np.exp(mean))
        else:
            parameters[-2] += mean / gain(model.space.strength(parameters)[0], parameters[-1])
        moved = np.abs(shifts - mean - sources.shifts) * np.sqrt(slopes)
        return attrs.evolve(self, model=model.shifted(shifts - mean)), parameters, moved.max()

    @functools.cached_property
    def _used(self) -> Bools:
        return (self.study.counts.totals > 0) & (self.study.averages.masses > 0)

    def _rough_fit(self) -> Solution:
        """On the thinned rows, trusting no table more than those rows deserve."""
        counts, sample = self.study.counts, self.study.sample
        totals = counts.totals * (sample.masses > 0)
        totals /= (1 + counts.sizes / SAMPLE_ROWS)[counts.table_of_cell]
        model = self.model.over(sample)
        return self._binomial_fit(model, Deviance(counts.rates, totals), _ROUGHLY)

    @property
    def _least_risk(self) -> float:
        return min(self.label_rate, 1 - self.label_rate) / 10

    def _constant_rule(self, model: CellModel) -> Floats:
        space, signal, least = model.space, 1 - 2 * model.space.lowest_rate, self._least_risk
        risk = (self.label_rate - space.lowest_rate - model.skew) / signal
        start = np.zeros(len(space.covariance) + 2)
        start[-2] = signal * logit(np.clip(risk, least, 1 - least)) / PROBIT_VARIANCE**0.5
        return space.nearest(start)

    def _binomial_fit(self, model: CellModel, loss: Loss, settled: float) -> Solution:
        """From a constant rule. There the flip rate has no effect of its own, so it waits."""
        space, start = model.space, self._constant_rule(model)
        if not space.rate_is_free:
            return solve(model, loss, start, 1.0, settled)
        clean = solve(model.without_noise(), loss, start, 1.0, _ROUGHLY)
        start = clean.parameters.copy()
        if space.lean:  # Where the counts cannot tell, stay at the sharp end of the valley.
            start[-1] = min((1 - space.strength(start)[0] / 0.9) / 2, 8 * self._least_risk)
        return solve(model, loss, start, clean.prior.ridge, settled)

    def _least_squares(
        self, free: Solution
    ) -> tuple[Solution, Loss, Variances, Correlations, float]:
        """Two rounds of generalised least squares, since the weights depend on the fit."""
        study, counts, model = self.study, self.study.counts, self.model
        at = model.predict(free.parameters)
        jacobian = model.jacobian(at)
        correlations = cell_correlations(counts, study.sample, model, at)
        for settled in (_ROUGHLY, SETTLED):
            variances = working_variances(study, model, at, self._used)
            absorbed = jacobian
            if model.sources is not None:
                absorbed = np.hstack([jacobian, model.sources.directions(model.shift_slopes(at))])
            share = apparent_share(variances, absorbed, counts.rates - at.rates)
            # Residuals that are small by chance do not make the reference any larger.
            cautious = max(share, study.least_noise)
            if model.sources is not None:
                # Scatter between sources is not the reference's error, which they all share.
                cautious = min(cautious, _MOST_SHARED_NOISE * study.least_noise)
            loss = working_loss(study, model, at, variances, correlations, cautious)
            columns = loss.whitened(at.rates, np.column_stack([jacobian, counts.rates - at.rates]))
            shape = likely_shape(
                study.column_covariance, columns[:, :-1], columns[:, -1], at.parameters
            )
            free = solve(model, loss, (at, jacobian), free.prior.ridge, settled, shape)
            at, jacobian = free.prediction, free.rate_jacobian
        return free, loss, variances, correlations, share

    def _refine(self, start: Solution) -> Estimation:
        study, model = self.study, self.model
        free, loss, variances, correlations, share = self._least_squares(start)
        at = free.prediction

        def whitened(matrix: Floats) -> Floats:
            return loss.whitened(at.rates, loss.whitened(at.rates, matrix).T)

        sampling = sampling_variances(study, model, at, self._used)
        covariance = whitened(sampling.matrix(correlations, 1 / study.reference_rows))
        goodness = self._goodness(loss, free, covariance)
        if goodness.poor and share > 1 / study.reference_rows:
            covariance = whitened(variances.matrix(correlations, share))
        return self._conclude(loss, free, covariance, goodness)

    def _conclude(
        self, loss: Loss, free: Solution, covariance: Floats, goodness: GoodnessOfFit
    ) -> Estimation:
        """``covariance`` is that of the whitened residuals."""
        study, model = self.study, self.model
        share = study.sampled / study.reference_rows
        uncertainties = [sandwich(free, model, loss, covariance, share)]
        if study.collinear:
            uncertainties.append(sandwich(free, model, loss, covariance, share, COLLINEAR_DISCOUNT))
        if self._noise_is_needed(loss, free, uncertainties[0]):
            return Estimation(free, uncertainties, goodness, model)
        model = model.without_noise()
        clean = solve(model, loss, free.parameters, free.prior.ridge, shape=free.prior.shape)
        uncertainties.append(sandwich(clean, model, loss, covariance, share))
        return Estimation(clean, uncertainties, goodness, model)

    def _goodness(self, loss: Loss, free: Solution, covariance: Floats) -> GoodnessOfFit:
        model, at = self.model, free.prediction
        varied = free.jacobian if model.space.rate_is_free else free.jacobian[:, :-1]
        if model.space.is_sharp(free.parameters):
            # A rule sharper than the fit may be is still a linear rule.
            sharper = [model.at(at.parameters, k * at.coefficients).rates for k in (2, 100)]
            changes = loss.whitened(at.rates, (np.array(sharper) - at.rates).T)
            varied = np.column_stack([varied, changes])
        return goodness_of_fit(varied, free.residuals, covariance)

    def _noise_is_needed(self, loss: Loss, free: Solution, uncertainty: Uncertainty) -> bool:
        """A close case is judged by the loss's own weights, which do not depend on the
        reference's size, so that integer weights and repeated rows agree."""
        model = self.model
        if model.space.lean or not model.space.rate_is_free or free.parameters[-1] == 0:
            return True
        rare = min(self.label_rate, 1 - self.label_rate) < RARE_LABEL
        needed = FLOOR_EVIDENCE if rare else CHI_SQUARED_95
        if uncertainty.evidence_of_noise > 3 * needed:
            return True
        working = sandwich(free, model, loss, np.eye(len(free.residuals)), self.study.least_noise)
        return working.evidence_of_noise > needed
