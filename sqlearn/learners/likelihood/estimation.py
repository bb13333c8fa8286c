"""From tables to parameters: a binomial fit, then least squares with the cells' covariance."""

import functools
import math

import attrs
import numpy as np
from scipy.special import chdtri, logit

from oracles.arrays import Bools, Floats
from sqlearn.cells.thinning import SAMPLE_ROWS
from sqlearn.learners.likelihood.algebra import inverse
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
    COLLINEAR_DISCOUNT,
    Uncertainty,
    sandwich,
)
from sqlearn.learners.likelihood.model import CellModel, Prediction
from sqlearn.learners.likelihood.objective import (
    SETTLED,
    Deviance,
    LikelihoodTerm,
    Mahalanobis,
    Objective,
    Solution,
)
from sqlearn.learners.likelihood.parameters import PROBIT_VARIANCE, FlipModel, KnownFlips, Space
from sqlearn.learners.likelihood.population import Population
from sqlearn.learners.likelihood.prior import likely_shape
from sqlearn.learners.likelihood.region import CHI_SQUARED_95
from sqlearn.learners.likelihood.result import GoodnessOfFit

RARE_LABEL = 0.15
NOISE_LEVEL, FLOOR_LEVEL = 0.05, 0.002
"""Of the chi-squared test that undeclared flips must pass. The second holds where a label is rare,
since there a flip rate is a floor under every risk."""
_ROUGHLY = 1.0
_HELD, _SOFTEST = 3.0, 3.0
_WIDE, _HELD_SETTLED, _MOST_STRETCH = 0.1, 0.2, 1.5
_SAME_WEIGHT = 0.1
"""Standard errors that are off by this share lose under 1% of the precision."""
_MANY_WEIGHTS = 150
_MOST_SHARED_NOISE = 4
_SOURCE_ROUNDS, _SHIFT_STEPS = 8, 15


@attrs.frozen(eq=False)
class Estimation:
    solution: Solution
    uncertainties: list[Uncertainty]
    """First of the fit with a free flip rate. A weight's interval spans those of all."""
    goodness: GoodnessOfFit
    rate_ends: Floats
    """The intervals of the mean flip rate, that of negatives and that of positives."""


@attrs.frozen(slots=False, eq=False)
class TwoStepEstimator:
    population: Population
    model: CellModel
    label_rate: float
    """The share of observed positives in the population."""
    terms: tuple[LikelihoodTerm, ...] = ()

    def estimate(self) -> Estimation:
        population, tables = self.population, self.population.tables
        if self.model.sources is not None:
            return self._with_intercepts()
        if not population.closed_form or tables.noise.any():
            rough = self._rough_fit()
            return self._within(rough.space)._refine(rough.parameters, rough.prior.ridge)
        loss = Deviance(tables.rates, tables.totals * self._used)
        free = self._binomial_fit(Objective(self.model, loss, self.terms))
        covariance = np.diag(self._used.astype(np.float64))
        if not tables.shares_rows and not (goodness := _goodness(free, covariance)).poor:
            return self._conclude(free, None, goodness)
        return self._within(free.space)._refine(free.parameters, free.prior.ridge)

    def of_terms_alone(self) -> Estimation:
        """The cells get no weight, since the terms hold their rows."""
        tables = self.population.tables
        loss = Deviance(tables.rates, 0 * tables.totals)
        rough = self._binomial_fit(Objective(self.model, loss, self.terms, _ROUGHLY))
        information, score = map(sum, zip(*rough.others, strict=True))
        # Any root of the information serves as the Jacobian of whitened residuals.
        variances, axes = np.linalg.eigh(information)
        roots = np.sqrt(np.maximum(variances, 1e-12 * variances[-1]))
        shape = likely_shape(
            self.model.space, (axes * roots).T, score @ axes / roots, rough.parameters
        )
        objective = attrs.evolve(rough.objective, settled=SETTLED / 10)
        free = objective.minimum(rough.prediction, rough.prior.ridge, shape)
        return self._conclude(free, None, GoodnessOfFit(0.0, 0.0, 1.0))

    def _with_intercepts(self) -> Estimation:
        """Alternate between the weights and the sources' intercepts, until these stay put."""
        estimator = self._with_shifts(self._constant_rule())[0]
        free = estimator._rough_fit()
        estimator = estimator._within(free.space)
        for rounds in range(_SOURCE_ROUNDS + 1):
            estimator, start, moved = estimator._with_shifts(free.parameters)
            if (rounds and moved < 1) or rounds == _SOURCE_ROUNDS:
                break
            free = estimator._least_squares(start, free.prior.ridge)[0]
        estimation = estimator._refine(start, free.prior.ridge)
        solution = estimation.solution
        settled = solution.converged and moved < SOURCE_SLACK / 10
        return attrs.evolve(estimation, solution=attrs.evolve(solution, converged=settled))

    def _with_shifts(self, parameters: Floats) -> tuple["TwoStepEstimator", Floats, float]:
        """Shifts that give each source its number of positives, by Newton's method; the parameters
        with the mean shift in their intercept; and the largest move, in standard errors."""
        model, tables, sources = self.model, self.population.tables, self.model.sources
        assert sources is not None
        totals, shifts = (
            tables.shares * tables.sizes[tables.table_of_cell] * self._used,
            sources.shifts,
        )
        for _ in range(_SHIFT_STEPS):
            model = model.shifted(shifts)
            at = model.predict(parameters)
            gaps = np.bincount(sources.of_cell, totals * tables.residuals(at.rates))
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
            parameters[model.space.width] += mean / model.space.gain(parameters)
        moved = np.abs(shifts - mean - sources.shifts) * np.sqrt(slopes)
        return attrs.evolve(self, model=model.shifted(shifts - mean)), parameters, moved.max()

    def _within(self, space: Space) -> "TwoStepEstimator":
        return attrs.evolve(self, model=attrs.evolve(self.model, space=space))

    @functools.cached_property
    def _used(self) -> Bools:
        return (self.population.tables.shares > 0) & (self.population.averages.masses > 0)

    def _rough_fit(self) -> Solution:
        """On the thinned rows, trusting no table more than those rows deserve."""
        tables, sample = self.population.tables, self.population.sample
        discounts = 1 + tables.sizes / SAMPLE_ROWS
        totals = tables.totals * (sample.masses > 0) / discounts[tables.table_of_cell]
        loss, settled = Deviance(tables.rates, totals), _ROUGHLY * self._leeway
        objective = Objective(self.model.over(sample), loss, self.terms, settled)
        return self._binomial_fit(objective, discounts.max())

    @property
    def _leeway(self) -> float:
        """A gain that many weights share moves each of them little."""
        return max(self.model.space.width / _MANY_WEIGHTS, 1)

    @property
    def _least_risk(self) -> float:
        return min(self.label_rate, 1 - self.label_rate) / 10

    def _constant_rule(self) -> Floats:
        space, least = self.model.space, self._least_risk
        signal = 1 - 2 * space.noise.lowest_rate
        risk = np.clip((self.label_rate - space.noise.known[0]) / signal, least, 1 - least)
        start = np.zeros(len(space.rate_gradient))
        start[space.width] = signal * logit(risk) / PROBIT_VARIANCE**0.5
        return start

    def _binomial_fit(self, objective: Objective, discount: float = 1.0) -> Solution:
        """From a constant rule. There flips have no effect of their own, so they wait.

        The tables hold up to ``discount`` times as many rows as the objective credits them with.
        """
        model, start, ridge = objective.model, self._constant_rule(), 1.0
        if (noise := model.space.noise).size:
            rough = attrs.evolve(objective, settled=_ROUGHLY * self._leeway)
            clean = _refitted(rough, KnownFlips(), start, ridge)
            if noise.declared and not self.terms:
                sharpest = min(model.space.sharpest, _resolved_sharpness(clean, discount))
                model = attrs.evolve(model, space=attrs.evolve(model.space, sharpest=sharpest))
            # Where declared flips cannot be told from overlap, stay at the sharp end of the valley.
            rate = (1 - clean.space.strength(clean.parameters)[0] / min(model.space.reach, 0.9)) / 2
            rate = min(rate, 8 * self._least_risk) * noise.declared
            start, ridge = np.append(clean.parameters, [rate] * noise.size), clean.prior.ridge
        at = model.predict(model.space.nearest(start))
        return attrs.evolve(objective, model=model).minimum(at, ridge)

    def _least_squares(
        self, start: Floats, ridge: float
    ) -> tuple[Solution, Variances, Correlations, float]:
        """Generalised least squares, weighted again if its first steps change the variances."""
        population, model, leeway = self.population, self.model, self._leeway
        at = model.predict(start)
        jacobian = model.jacobian(at)
        correlations = cell_correlations(population.tables, population.sample, model, at)
        variances = working_variances(population, model, at, self._used)
        loss, shape, share = self._weighted(at, jacobian, variances, correlations)
        objective = Objective(model, loss, self.terms, _ROUGHLY * leeway)
        free = objective.minimum(at, ridge, shape, jacobian)
        at, jacobian, earlier = free.prediction, free.rate_jacobian, variances
        variances = working_variances(population, model, at, self._used)
        cautious = max(share, population.least_noise)
        if not np.allclose(variances.scales(cautious), earlier.scales(cautious), rtol=_SAME_WEIGHT):
            loss, shape, share = self._weighted(at, jacobian, variances, correlations)
        objective = Objective(model, loss, self.terms, SETTLED * leeway)
        free = objective.minimum(at, free.prior.ridge, shape, jacobian)
        return free, variances, correlations, share

    def _weighted(
        self, at: Prediction, jacobian: Floats, variances: Variances, correlations: Correlations
    ) -> tuple[Mahalanobis, Floats, float]:
        """The loss and the ridge's shape that suit this point, and the `apparent_share`."""
        population, model, absorbed = self.population, self.model, jacobian
        if model.sources is not None:
            absorbed = np.hstack([jacobian, model.sources.directions(model.shift_slopes(at))])
        share = apparent_share(variances, absorbed, population.tables.residuals(at.rates))
        # Residuals that are small by chance do not make the reference any larger.
        cautious = max(share, population.least_noise)
        if model.sources is not None:
            # Scatter between sources is not the reference's error, which they all share.
            cautious = min(cautious, _MOST_SHARED_NOISE * population.least_noise)
        loss = working_loss(population, model, at, variances, correlations, cautious)
        columns = loss.whitened(at.rates, np.column_stack([jacobian, loss.observed - at.rates]))
        shape = likely_shape(model.space, columns[:, :-1], columns[:, -1], at.parameters)
        return loss, shape, share

    def _refine(self, start: Floats, ridge: float) -> Estimation:
        population, model = self.population, self.model
        free, variances, correlations, share = self._least_squares(start, ridge)
        at, loss = free.prediction, free.objective.loss
        assert isinstance(loss, Mahalanobis)
        sampling = sampling_variances(population, model, at, self._used)
        covariance = sampling.whitened(correlations, 1 / population.reference_rows, loss)
        goodness = _goodness(free, covariance)
        if goodness.poor and share > 1 / population.reference_rows:
            covariance = variances.whitened(correlations, share, loss)
        return self._conclude(free, covariance, goodness)

    def _conclude(
        self, free: Solution, covariance: Floats | None, goodness: GoodnessOfFit
    ) -> Estimation:
        """``covariance`` is that of the whitened residuals; None if they are independent."""
        share = self.population.sampled / self.population.reference_rows
        uncertainties = [sandwich(free, covariance, share)]
        if self.population.collinear:
            uncertainties.append(sandwich(free, covariance, share, COLLINEAR_DISCOUNT))
        ends = stretched(uncertainties[0].rate_ends, free, covariance)
        if self._noise_is_needed(free, uncertainties[0]):
            return Estimation(free, uncertainties, goodness, ends)
        clean = _refitted(
            free.objective, KnownFlips(), free.parameters, free.prior.ridge, free.prior.shape
        )
        uncertainties.append(sandwich(clean, covariance, share))
        return Estimation(clean, uncertainties, goodness, ends)

    def _noise_is_needed(self, free: Solution, uncertainty: Uncertainty) -> bool:
        """A close case is judged by the loss's own weights, which do not depend on the
        reference's size, so that integer weights and repeated rows agree."""
        noise = free.space.noise
        if noise.declared or not noise.size or not free.prediction.flips.any():
            return True
        rare = min(self.label_rate, 1 - self.label_rate) < RARE_LABEL
        needed = chdtri(noise.size, FLOOR_LEVEL if rare else NOISE_LEVEL)
        if uncertainty.evidence_of_noise > 3 * needed:
            return True
        working = sandwich(free, None, self.population.least_noise)
        return bool(working.evidence_of_noise > needed)


def _resolved_sharpness(clean: Solution, discount: float) -> float:
    """The SD of the log odds that a sharp rule has, once it is averaged over its own error.

    The ridge shrinks a direction that few fragments leave in doubt. Under a higher limit, the
    strength that it takes away would be put down to flips.
    """
    space, slopes = clean.space, slice(clean.space.width)
    doubt = np.vdot(inverse(clean.quadratic()[0])[slopes, slopes], space.covariance) / discount
    strength = space.strength(clean.parameters)[0]
    return float(max(strength * np.sqrt(PROBIT_VARIANCE / (doubt + 1e-300)), _SOFTEST))


def _refitted(
    objective: Objective, noise: FlipModel, start: Floats, ridge: float, shape: Floats | None = None
) -> Solution:
    """Under another model of noise, with no more parameters than ``start`` has."""
    model = objective.model.assuming(noise)
    at = model.predict(model.space.nearest(start[: model.space.width + 1 + noise.size]))
    return attrs.evolve(objective, model=model).minimum(at, ridge, shape)


def stretched(ends: Floats, free: Solution, covariance: Floats | None) -> Floats:
    """The ``ends`` for the mean rate and each class's, checked against the loss itself.

    The counts say ever more about a rate as it rises, since its rule grows sharper, so no one
    normal approximation holds across a wide interval. An end moves out if a fit that is held there
    loses too little.
    """
    noise, ends = free.space.noise, ends.copy()
    fitted = free.parameters[free.space.width + 1 :]
    for k, (rate, bound) in enumerate(zip(fitted, noise.bounds, strict=True)):
        rows = [0, 1, 2] if noise.size == 1 else [1 + k]
        low, high = ends[rows[0]]
        if high - low < _WIDE:
            continue
        needed = CHI_SQUARED_95 * _dispersion(free, covariance, k)
        for side, end in enumerate((low, high)):
            if 0 < end < bound:
                # The root of the chi-squared is nearly linear in the distance.
                lost = max(_held(free, k, end).misfit - free.misfit, needed / _MOST_STRETCH**2)
                stretch = max(math.sqrt(needed / lost), 1)
                ends[rows, side] = np.clip(rate + (end - rate) * stretch, 0, bound)
    return ends


def _dispersion(free: Solution, covariance: Floats | None, k: int) -> float:
    """The variance of noise parameter ``k``, over what the loss's own weights imply."""
    if covariance is None:
        return 1.0
    moved = free.jacobian @ np.linalg.inv(free.quadratic()[0])[free.space.width + 1 + k]
    return float((moved @ covariance @ moved + 1e-300) / (moved @ moved + 1e-300))


def _held(free: Solution, k: int, rate: float) -> Solution:
    """The fit with noise parameter ``k`` held at ``rate``."""
    noise, only = free.space.noise, np.arange(free.space.noise.size) == k
    known, bounds = noise.flips(rate * only), np.where(only, 0, noise.bounds)
    noise = type(noise)(known=tuple(known), bounds=tuple(bounds))
    objective = attrs.evolve(free.objective, settled=max(_HELD_SETTLED, free.objective.settled))
    return _refitted(objective, noise, free.parameters, free.prior.ridge, free.prior.shape)


def _goodness(free: Solution, covariance: Floats) -> GoodnessOfFit:
    model, at, varied = free.objective.model, free.prediction, free.jacobian
    if model.space.curves:  # A bend that its penalty holds near 0 takes up no residuals.
        bends = np.pad(free.prior.bends, (0, len(at.parameters) - model.space.width))
        varied = varied[:, bends <= _HELD * np.sum(varied**2, axis=0)]
    if model.space.is_sharp(free.parameters):
        # A rule sharper than the fit may be is still a linear rule.
        sharper = [model.at(at.parameters, k * at.coefficients).rates for k in (2, 100)]
        changes = free.objective.loss.whitened(at.rates, (np.array(sharper) - at.rates).T)
        varied = np.column_stack([varied, changes])
    return goodness_of_fit(varied, free.residuals, covariance)
