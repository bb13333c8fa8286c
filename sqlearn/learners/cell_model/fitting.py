"""From counts to parameters: a binomial fit, then least squares with the cells' covariance."""

import functools

import attrs
import numpy as np
from scipy.special import chdtrc, logit

from oracles.arrays import Bools, Floats
from sqlearn.learners.cell_model.counts import Counts
from sqlearn.learners.cell_model.covariance import apparent_share, cell_correlations, cell_variances
from sqlearn.learners.cell_model.intervals import Uncertainty
from sqlearn.learners.cell_model.losses import Deviance, Loss
from sqlearn.learners.cell_model.model import LOGISTIC_VARIANCE, CellModel
from sqlearn.learners.cell_model.population import Population
from sqlearn.learners.cell_model.result import GoodnessOfFit
from sqlearn.learners.cell_model.solver import Solution, posterior, prior, solve

RARE_LABEL = 0.15
NOISE_EVIDENCE, FLOOR_EVIDENCE = 2.0, 9.5
"""The gain in chi-squared that a flip rate must bring: Akaike's, and one that chance gives once in
a thousand where a label is rare, since there the rate is a floor under every risk."""
ROUGHLY = 0.5


@attrs.frozen(eq=False)
class Estimation:
    solution: Solution
    uncertainty: Uncertainty
    goodness: GoodnessOfFit


@attrs.frozen(slots=False, eq=False)
class Problem:
    counts: Counts
    model: CellModel
    population: Population
    sample: Population
    """A thinned copy of ``population``."""
    reference_rows: float
    """What the population is worth as a sample; infinite if it is exact."""
    label_rate: float
    """The share of observed positives in the population."""

    @functools.cached_property
    def used(self) -> Bools:
        return (self.counts.totals > 0) & (self.population.masses > 0)

    @functools.cached_property
    def observed(self) -> Floats:
        return self.counts.positives / np.where(self.counts.totals > 0, self.counts.totals, 1)

    def estimate(self) -> Estimation:
        correlations, rough = None, self._rough_fit()
        parameters, ridge = rough.parameters, rough.ridge
        for _ in range(2):  # The weights depend on the fit.
            at = self.model.predict(parameters)
            correlations = correlations or cell_correlations(
                self.counts, self.sample, self.model, at
            )
            variances = cell_variances(self.counts, self.population, self.model, at, self.used)
            share = apparent_share(variances, self.model.jacobian(at), self.observed - at.rates)
            loss = variances.loss(self.observed, correlations, share)
            free = solve(self.model, loss, parameters, ridge)
            parameters, ridge = free.parameters, free.ridge

        def spread(share: float) -> Floats:
            half = loss.whitened(at.rates, variances.matrix(correlations, share))
            return loss.whitened(at.rates, half.T)

        residual_covariance = spread(1 / self.reference_rows)
        goodness = self._goodness(free, residual_covariance)
        if goodness.poor:
            residual_covariance = spread(max(share, 1 / self.reference_rows))
        uncertainty = self._uncertainty(free, free.jacobian.T @ residual_covariance @ free.jacobian)
        return Estimation(self._simplest(loss, free), uncertainty, goodness)

    def _rough_fit(self) -> Solution:
        """On the thinned rows, trusting no table more than those rows deserve."""
        counts, model = self.counts, attrs.evolve(self.model, averages=self.sample)
        totals = counts.totals * (self.sample.masses > 0)
        totals = totals / (1 + counts.sizes / 4096)[counts.table_of_cell]
        return self._binomial_fit(model, Deviance(self.observed, totals), ROUGHLY)

    def _binomial_fit(self, model: CellModel, loss: Loss, settled: float) -> Solution:
        space = model.space
        start = np.zeros(len(space.covariance) + 2)
        signal = 1 - 2 * space.lowest_rate
        least = min(self.label_rate, 1 - self.label_rate) / 10
        risk = np.clip(
            (self.label_rate - space.lowest_rate - model.skew) / signal, least, 1 - least
        )
        start[-2:] = signal * logit(risk) / LOGISTIC_VARIANCE**0.5, space.lowest_rate
        clean = solve(attrs.evolve(model, space=space.without_noise()), loss, start, 1.0, settled)
        if not space.rate_is_free:
            return clean
        return solve(model, loss, clean.parameters, clean.ridge, settled)

    def _simplest(self, loss: Loss, free: Solution) -> Solution:
        """The fit without noise, unless the counts call for some."""
        space, rate = self.model.space, free.parameters[-1]
        rare = min(self.label_rate, 1 - self.label_rate) < RARE_LABEL
        needed = FLOOR_EVIDENCE if rare else NOISE_EVIDENCE
        if not space.rate_is_free or rate == 0:
            return free
        information = free.jacobian.T @ free.jacobian
        precision, _ = posterior(information, free.parameters, free.parameters, free.ridge)
        if rate**2 > 25 * needed * np.linalg.inv(precision)[-1, -1]:
            return free
        model = attrs.evolve(self.model, space=space.without_noise())
        clean = solve(model, loss, free.parameters, free.ridge)
        evidence = clean.objective(free.ridge) - free.objective(free.ridge)
        return free if evidence > needed else clean

    def _uncertainty(self, free: Solution, score_covariance: Floats) -> Uncertainty:
        """The sandwich covariance, with the prior's own uncertainty in the filling."""
        space, parameters = self.model.space, free.parameters
        information, score = free.jacobian.T @ free.jacobian, free.jacobian.T @ free.residuals
        precision, pull = posterior(information, score, parameters, free.ridge)
        varied = slice(None if space.rate_is_free else -1)
        bread = np.zeros_like(precision)
        bread[varied, varied] = np.linalg.inv(precision[varied, varied])
        filling = score_covariance + np.diag(prior(len(parameters), free.ridge))
        return Uncertainty(parameters + bread @ pull, bread @ filling @ bread, space, parameters)

    def _goodness(self, free: Solution, covariance: Floats) -> GoodnessOfFit:
        """Satterthwaite's chi-squared for the part of the residuals that no parameter reaches."""
        jacobian = free.jacobian if self.model.space.rate_is_free else free.jacobian[:, :-1]
        basis, lengths, _ = np.linalg.svd(jacobian, full_matrices=False)
        basis = basis[:, lengths > 1e-8 * lengths[0]]
        left = free.residuals - basis @ (basis.T @ free.residuals)
        across = basis.T @ covariance
        within = across @ basis
        mean = np.trace(covariance) - np.trace(within)
        square = np.sum(covariance**2) - 2 * np.sum(across**2) + np.sum(within**2)
        if mean < 1e-6 or square < 1e-12:
            return GoodnessOfFit(0.0, 0.0, 1.0)
        statistic, freedom = float(left @ left * mean / square), float(mean**2 / square)
        return GoodnessOfFit(statistic, freedom, float(chdtrc(freedom, statistic)))
