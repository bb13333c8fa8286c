"""From parameters back to the user's units, and the figures that describe the fit."""

import math

import attrs
import numpy as np
from scipy.special import logit

from oracles.arrays import Bools, Floats
from sqlearn.cells.dependence import Dependence, dependence
from sqlearn.cells.score import Effect, Estimate, RiskScore, implied_auc, sigmoid
from sqlearn.learners.likelihood.counts import Counts
from sqlearn.learners.likelihood.design import Design, Feature
from sqlearn.learners.likelihood.fitting import Estimation
from sqlearn.learners.likelihood.intervals import Uncertainty
from sqlearn.learners.likelihood.limits import separated
from sqlearn.learners.likelihood.model import tilted
from sqlearn.learners.likelihood.result import GoodnessOfFit, LikelihoodFit, TableFit
from sqlearn.learners.likelihood.sampling import anchor_rate, log_odds_offsets
from sqlearn.learners.likelihood.study import Study

_ZERO = Estimate(0.0)


def summarise(
    study: Study,
    counts: Counts,
    estimation: Estimation,
    label_rate: float,
    prevalence: float | None,
) -> LikelihoodFit:
    """``counts`` are as answered. ``prevalence`` is the mean risk that the score must give."""
    solution, weights = estimation.solution, study.nodes.weights
    design, sources = study.design, estimation.model.sources
    tied, unbounded = (
        _dependence(study, _contrasts(design)),
        _separation(design, counts, estimation),
    )
    score, noise = _score_and_noise(design, estimation, unbounded, tied.undetermined)
    if prevalence is None:
        log_odds = study.population.design @ solution.prediction.coefficients
    else:
        log_odds = score.log_odds(study.nodes.points)
        shift = _calibration_shift(log_odds, weights, prevalence)
        score, log_odds = attrs.evolve(score, intercept=score.intercept + shift), log_odds + shift
    risks, rates = sigmoid(log_odds), solution.prediction.population_rates
    offsets = log_odds_offsets(counts, anchor_rate(counts))
    if sources is None:
        odds_ratios = np.exp(log_odds_offsets(counts, label_rate))[counts.table_of_cell]
        rates, shifts = tilted(rates[: len(odds_ratios)], odds_ratios), 0 * offsets
    else:
        same = np.equal.outer(counts.sources, counts.sources) * counts.sizes
        shifts = same @ sources.shifts[: len(same)] / same.sum(axis=1)
        rates, offsets = solution.prediction.rates, 0 * offsets
    note = "A likelihood fit has intervals, but no guarantee on its error."
    if estimation.uncertainties[0].space.is_sharp(solution.parameters):
        note += " The rule is as sharp as can be resolved, so only the weights' ratios are known."
    return LikelihoodFit(
        hypothesis=score.simplest(),
        noise_rate=noise.value,
        status="converged" if solution.converged else "iteration limit",
        note=note,
        score=score,
        noise=noise,
        tables=tuple(_table_fits(counts, study.averages.masses, rates, offsets, shifts)),
        goodness=estimation.goodness,
        auc=implied_auc(risks, weights),
        prevalence=float(risks @ weights),
        separated=tuple(c for c, part in enumerate(design.slices) if unbounded[part].any()),
        dependent=tied.groups,
    )


def constant_fit(
    study: Study, counts: Counts, lowest_rate: float, highest_rate: float
) -> LikelihoodFit:
    """For counts of one label, which say nothing of the weights."""
    unknown = np.array([0, -math.inf, math.inf])
    effects = tuple(_effect(f, np.tile(unknown, (f.width, 1))) for f in study.design.features)
    # Half a row of the other label keeps the log odds finite.
    log_odds = math.log(2 * counts.sizes.max() + 1)
    score = RiskScore(log_odds if counts.only_label else -log_odds, effects)
    risks = sigmoid(np.full(len(counts.totals), score.intercept))
    zeros = np.zeros(len(counts.partitions))
    ends = (lowest_rate, highest_rate) if highest_rate > lowest_rate else ()
    return LikelihoodFit(
        hypothesis=score.simplest(),
        noise_rate=lowest_rate,
        note=f"Every label seen was {counts.only_label}, so the rule is constant. Nothing is known "
        "of the weights, and the other label may only be rare.",
        score=score,
        noise=Estimate(lowest_rate, *ends),
        tables=tuple(_table_fits(counts, study.averages.masses, risks, zeros, zeros)),
        goodness=GoodnessOfFit(0.0, 0.0, 1.0),
        auc=0.5,
        prevalence=float(risks[0]),
    )


def _contrasts(design: Design) -> Floats:
    """A row for each column: its weight, less that of its feature's baseline."""
    contrasts = np.eye(design.width, design.width + 1)
    for feature, part in zip(design.features, design.slices, strict=True):
        if feature.width and (baseline := feature.baseline) is not None:
            contrasts[part, part.start + baseline] -= 1
    return contrasts


def _dependence(study: Study, contrasts: Floats) -> Dependence:
    widths = [feature.width for feature in study.design.features]
    owners = np.repeat(np.arange(len(widths)), widths)
    for rows in (study.sample, study.population):  # All the rows only to confirm a finding.
        found = dependence(rows.design[:, :-1], rows.weights, contrasts[:, :-1], owners)
        if not found.groups:
            break
    return found


def _separation(design: Design, counts: Counts, estimation: Estimation) -> Bools:
    """For each weight, whether a missing label opens its lower end, and its upper."""
    rate, skew = estimation.solution.parameters[-1], estimation.model.skew
    unbounded = np.zeros((design.width, 2), dtype=bool)
    for c, (feature, part) in enumerate(zip(design.features, design.slices, strict=True)):
        if feature.status == "fitted":
            unbounded[part] = separated(counts, c, feature, np.array([rate - skew, rate + skew]))
            if feature.baseline is not None:
                unbounded[part][[feature.baseline, *np.flatnonzero(feature.centres == 0)]] = False
    return unbounded


def _score_and_noise(
    design: Design, estimation: Estimation, unbounded: Bools, undetermined: Bools
) -> tuple[RiskScore, Estimate]:
    prediction, free = estimation.solution.prediction, estimation.uncertainties[0]
    contrasts, coefficients = _contrasts(design), prediction.coefficients

    def widest(uncertainties: list[Uncertainty], rows: Floats) -> Floats:
        ends = np.array([each.intervals(rows)[0] for each in uncertainties])
        return np.column_stack([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])

    limits = widest(estimation.uncertainties, contrasts)
    stepped = [not f.is_slope or f.two_valued for f in design.features for _ in range(f.width)]
    if (pure := unbounded.any(axis=1) & np.array(stepped, dtype=bool)).any():
        # A pure level's weight can grow while the others stay put, so it must not open theirs.
        held = [each.holding(contrasts[pure]) for each in estimation.uncertainties]
        limits[~pure] = widest(held, contrasts[~pure])
    limits = np.where(unbounded | undetermined[:, None], [-math.inf, math.inf], limits)
    weights = np.column_stack([contrasts @ coefficients, limits])
    intercept, effects = coefficients[-1], []
    for feature, part in zip(design.features, design.slices, strict=True):
        effects.append(_effect(feature, weights[part] / feature.scale))
        if feature.status == "fitted":
            intercept -= weights[part, 0] @ feature.centres / feature.scale
    rate = float(prediction.parameters[-1])
    noise = Estimate(rate, *(free.intervals(contrasts[:0])[1] if free.space.rate_is_free else ()))
    return RiskScore(float(intercept), tuple(effects)), noise


def _effect(feature: Feature, rows: Floats) -> Effect:
    baseline, edges = feature.baseline, tuple(feature.edges.tolist())
    if feature.status == "matched" and feature.kind == "linear":
        return Effect("linear", (_ZERO,), status="matched")
    if feature.status != "fitted":
        weights = [_ZERO] * len(feature.centres)
    else:
        weights = [Estimate(*row) for row in rows.tolist()]
    if baseline is not None and feature.status == "fitted":
        reached = np.flatnonzero(feature.centres)
        weights[baseline] = _ZERO
        for step in np.flatnonzero(feature.centres == 0):
            # Nothing is known here: a band takes its neighbour's weight, a level the baseline's.
            nearest = reached[np.abs(reached - step).argmin()]
            weights[step] = Estimate(weights[nearest].value) if feature.kind == "banded" else _ZERO
    return Effect(feature.kind, tuple(weights), edges, baseline, feature.status)


def _calibration_shift(log_odds: Floats, weights: Floats, prevalence: float) -> float:
    """What to add to the log odds so that the mean risk is ``prevalence``."""
    shift = 0.0
    for _ in range(100):
        risks = sigmoid(log_odds + shift)
        mean = np.clip(risks @ weights, 1e-300, 1 - 1e-16)
        gap = logit(prevalence) - logit(mean)
        if abs(gap) < 1e-9:
            break
        slope = (risks * (1 - risks)) @ weights / (mean * (1 - mean))
        shift += gap / max(slope, 0.1)  # Newton's method, without its leaps.
    return float(shift)


def _table_fits(
    counts: Counts, masses: Floats, rates: Floats, offsets: Floats, shifts: Floats
) -> list[TableFit]:
    return [
        TableFit(
            focus=partition.focus,
            edges=tuple(tuple(row.tolist()) for row in partition.edges),
            size=None if counts.exact else round(float(size), 6),
            shares=tuple((counts.totals[cells] / (size or 1)).tolist()),
            observed=_known(counts.rates[cells], counts.totals[cells]),
            fitted=_known(rates[cells], masses[cells]),
            offset=float(offset),
            masses=tuple(masses[cells].tolist()),
            source=source,
            intercept=float(shift),
        )
        for partition, cells, size, offset, source, shift in zip(
            counts.partitions,
            counts.slices,
            counts.sizes,
            offsets,
            counts.sources,
            shifts,
            strict=True,
        )
    ]


def _known(rates: Floats, support: Floats) -> tuple[float | None, ...]:
    return tuple(
        r if s > 0 else None for r, s in zip(rates.tolist(), support.tolist(), strict=True)
    )
