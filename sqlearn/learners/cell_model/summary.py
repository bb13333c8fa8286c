"""From parameters back to the user's units, and the figures that describe the fit."""

import math

import attrs
import numpy as np
from scipy.special import logit

from oracles.arrays import Floats
from sqlearn.learners.cell_model.auc import implied_auc
from sqlearn.learners.cell_model.counts import Counts
from sqlearn.learners.cell_model.design import Design, Feature
from sqlearn.learners.cell_model.fitting import Estimation
from sqlearn.learners.cell_model.model import tilted
from sqlearn.learners.cell_model.population import sigmoid
from sqlearn.learners.cell_model.result import GoodnessOfFit, LikelihoodFit, TableFit
from sqlearn.learners.cell_model.sampling import anchor_rate, log_odds_offsets
from sqlearn.learners.cell_model.score import Effect, Estimate, RiskScore
from sqlearn.learners.cell_model.study import Study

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
    score, noise = _score_and_noise(study.design, estimation)
    if prevalence is None:
        log_odds = study.population.design @ solution.prediction.coefficients
    else:
        log_odds = score.log_odds(study.nodes.points)
        shift = _calibration_shift(log_odds, weights, prevalence)
        score, log_odds = attrs.evolve(score, intercept=score.intercept + shift), log_odds + shift
    risks, rates = sigmoid(log_odds), solution.prediction.population_rates
    odds_ratios = np.exp(log_odds_offsets(counts, label_rate))[counts.table_of_cell]
    rates = tilted(rates[: len(odds_ratios)], odds_ratios)
    offsets = log_odds_offsets(counts, anchor_rate(counts))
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
        tables=tuple(_table_fits(counts, study.averages.masses, rates, offsets)),
        goodness=estimation.goodness,
        auc=implied_auc(risks, weights),
        prevalence=float(risks @ weights),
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
    ends = (lowest_rate, highest_rate) if highest_rate > lowest_rate else ()
    return LikelihoodFit(
        hypothesis=score.simplest(),
        noise_rate=lowest_rate,
        note=f"Every label seen was {counts.only_label}, so the rule is constant. Nothing is known "
        "of the weights, and the other label may only be rare.",
        score=score,
        noise=Estimate(lowest_rate, *ends),
        tables=tuple(_table_fits(counts, study.averages.masses, risks, 0 * counts.sizes)),
        goodness=GoodnessOfFit(0.0, 0.0, 1.0),
        auc=0.5,
        prevalence=float(risks[0]),
    )


def _baseline(feature: Feature) -> int | None:
    """The first level or band that the reference reaches."""
    return None if feature.kind == "linear" else int(np.argmax(feature.centres > 0))


def _contrasts(design: Design) -> Floats:
    """A row for each column: its weight, less that of its feature's baseline."""
    contrasts = np.eye(design.width, design.width + 1)
    for feature, part in zip(design.features, design.slices, strict=True):
        if feature.width and (baseline := _baseline(feature)) is not None:
            contrasts[part, part.start + baseline] -= 1
    return contrasts


def _estimate(value: float, low: float, high: float) -> Estimate:
    return Estimate(float(value), float(min(low, value)), float(max(high, value)))


def _score_and_noise(design: Design, estimation: Estimation) -> tuple[RiskScore, Estimate]:
    prediction, free = estimation.solution.prediction, estimation.uncertainties[0]
    contrasts, coefficients = _contrasts(design), prediction.coefficients
    ends, rates = zip(
        *(each.intervals(contrasts) for each in estimation.uncertainties), strict=True
    )
    lows, highs = np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1))
    weights = np.column_stack([contrasts @ coefficients, lows, highs])
    intercept, effects = coefficients[-1], []
    for feature, part in zip(design.features, design.slices, strict=True):
        effects.append(_effect(feature, weights[part] / feature.scale))
        if feature.status == "fitted":
            intercept -= weights[part, 0] @ feature.centres / feature.scale
    rate = float(prediction.parameters[-1])
    noise = _estimate(rate, *rates[0]) if free.space.rate_is_free else Estimate(rate)
    return RiskScore(float(intercept), tuple(effects)), noise


def _effect(feature: Feature, rows: Floats) -> Effect:
    baseline, edges = _baseline(feature), tuple(feature.edges.tolist())
    if feature.status == "matched" and feature.kind == "linear":
        return Effect("linear", (_ZERO,), status="matched")
    if feature.status != "fitted":
        weights = [_ZERO] * len(feature.centres)
    else:
        weights = [_estimate(*row) for row in rows]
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


def _table_fits(counts: Counts, masses: Floats, rates: Floats, offsets: Floats) -> list[TableFit]:
    return [
        TableFit(
            focus=partition.focus,
            edges=tuple(tuple(row.tolist()) for row in partition.edges),
            size=None if counts.exact else round(float(size), 6),
            shares=tuple((counts.totals[cells] / (size or 1)).tolist()),
            observed=_known(counts.rates[cells], counts.totals[cells]),
            fitted=_known(rates[cells], masses[cells]),
            offset=float(offset),
        )
        for partition, cells, size, offset in zip(
            counts.partitions, counts.slices, counts.sizes, offsets, strict=True
        )
    ]


def _known(rates: Floats, support: Floats) -> tuple[float | None, ...]:
    return tuple(
        r if s > 0 else None for r, s in zip(rates.tolist(), support.tolist(), strict=True)
    )
