"""From parameters back to the user's units, and the figures that describe the fit."""

import math

import attrs
import numpy as np

from oracles.arrays import Bools, Floats
from sqlearn.cells.bases import Design
from sqlearn.cells.calibrating import calibration_shift
from sqlearn.cells.dependence import Dependence, dependence
from sqlearn.cells.score import Estimate, RiskScore, implied_auc, sigmoid
from sqlearn.learners.likelihood.estimation import Estimation
from sqlearn.learners.likelihood.intervals import separation
from sqlearn.learners.likelihood.model import tilted
from sqlearn.learners.likelihood.parameters import FlipModel
from sqlearn.learners.likelihood.population import Population
from sqlearn.learners.likelihood.result import GoodnessOfFit, LikelihoodFit, TableFit
from sqlearn.learners.likelihood.tables import CellTables, anchor_rate, log_odds_offsets

NOTE = "A likelihood fit has intervals, but no guarantee on its error."


def summarise(
    population: Population,
    tables: CellTables,
    estimation: Estimation,
    label_rate: float,
    calibrated_to: float | None,
    counted: CellTables | None = None,
) -> LikelihoodFit:
    """``tables`` are as answered. The score must give the share ``calibrated_to`` of observed
    positives. Separation is judged on the tables ``counted``, by default the same."""
    solution, weights, at = (
        estimation.solution,
        population.nodes.weights,
        estimation.solution.prediction,
    )
    design, sources = population.design, solution.objective.model.sources
    tied, unbounded = dependence_in(population), separation(counted or tables, design, at.flips)
    score, (noise, *flips) = _score_and_noise(design, estimation, unbounded, tied.undetermined)
    risk = None if calibrated_to is None else (calibrated_to - at.flips[0]) / at.signal
    score, risks = _calibrated(population, score, at.coefficients, risk)
    rates = at.population_rates
    offsets = log_odds_offsets(tables, anchor_rate(tables))
    if sources is None:
        odds_ratios = np.exp(log_odds_offsets(tables, label_rate))[tables.table_of_cell]
        rates, shifts = tilted(rates[: len(odds_ratios)], odds_ratios), 0 * offsets
    else:
        same = np.equal.outer(tables.sources, tables.sources) * tables.sizes
        shifts = same @ sources.shifts[: len(same)] / same.sum(axis=1)
        rates, offsets = solution.prediction.rates, 0 * offsets
    note = NOTE
    if solution.space.is_sharp(solution.parameters):
        note += " The rule is as sharp as can be resolved, so only the weights' ratios are known."
    return LikelihoodFit(
        hypothesis=score.simplest(),
        noise_rate=noise.value,
        status="converged" if solution.converged else "iteration limit",
        note=note,
        score=score,
        noise=noise,
        flips=(flips[0], flips[1]),
        tables=tuple(table_fits(tables, population.averages.masses, rates, offsets, shifts)),
        goodness=estimation.goodness,
        auc=implied_auc(risks, weights),
        prevalence=float(risks @ weights),
        separated=tuple(c for c, (_, part) in enumerate(design.parts) if unbounded[part].any()),
        dependent=tied.groups,
    )


def summarise_logistic(
    population: Population,
    coefficients: Floats,
    limits: Floats,
    separated: Bools,
    prevalence: float | None,
) -> LikelihoodFit:
    """Of a fit without flips, from the ``limits`` of its contrasts. It has no tables yet."""
    design, weights, none = population.design, population.nodes.weights, Estimate(0.0)
    score = design.score(
        coefficients[-1], np.column_stack([design.contrasts() @ coefficients, limits])
    )
    score, risks = _calibrated(population, score, coefficients, prevalence)
    return LikelihoodFit(
        hypothesis=score.simplest(),
        noise_rate=0.0,
        note=NOTE,
        score=score,
        noise=none,
        flips=(none, none),
        tables=(),
        goodness=GoodnessOfFit(0.0, 0.0, 1.0),
        auc=implied_auc(risks, weights),
        prevalence=float(risks @ weights),
        separated=tuple(c for c, (_, part) in enumerate(design.parts) if separated[part].any()),
        dependent=dependence_in(population).groups,
    )


def _calibrated(
    population: Population, score: RiskScore, coefficients: Floats, prevalence: float | None
) -> tuple[RiskScore, Floats]:
    """The score with this mean risk, if one is given, and the risk of each of the inputs."""
    if prevalence is None:
        return score, sigmoid(population.rows.design @ coefficients)
    log_odds, wanted = score.log_odds(population.nodes.points), np.clip(prevalence, 1e-9, 1 - 1e-9)
    shift = calibration_shift(log_odds, population.nodes.weights, wanted)
    return attrs.evolve(score, intercept=score.intercept + shift), sigmoid(log_odds + shift)


def constant_fit(population: Population, tables: CellTables, noise: FlipModel) -> LikelihoodFit:
    """For counts of one label, which say nothing of the weights."""
    unknown = np.tile([0, -math.inf, math.inf], (population.design.width, 1))
    # Half a row of the other label keeps the log odds finite.
    log_odds = math.log(2 * tables.sizes.max() + 1)
    score = population.design.score(log_odds if tables.only_label else -log_odds, unknown)
    risks = sigmoid(np.full(len(tables.totals), score.intercept))
    zeros = np.zeros(len(tables.partitions))
    mean, *flips = rates_within_bounds(np.array(noise.known), noise)
    return LikelihoodFit(
        hypothesis=score.simplest(),
        noise_rate=noise.lowest_rate,
        note=f"Every label seen was {tables.only_label}, so the rule is constant. Nothing is known "
        "of the weights, and the other label may only be rare.",
        score=score,
        noise=mean,
        flips=(flips[0], flips[1]),
        tables=tuple(table_fits(tables, population.averages.masses, risks, zeros, zeros)),
        goodness=GoodnessOfFit(0.0, 0.0, 1.0),
        auc=0.5,
        prevalence=float(risks[0]),
    )


def dependence_in(population: Population) -> Dependence:
    if population.closed_form and not population.collinear:
        return Dependence(np.zeros(population.design.width, dtype=bool), ())
    widths, contrasts = [b.width for b in population.design.bases], population.design.contrasts()
    owners = np.repeat(np.arange(len(widths)), widths)
    for rows in (population.sample, population.rows):  # All the rows only to confirm a finding.
        found = dependence(rows.design[:, :-1], rows.cells.weights, contrasts[:, :-1], owners)
        if not found.groups:
            break
    return found


def _score_and_noise(
    design: Design, estimation: Estimation, unbounded: Bools, undetermined: Bools
) -> tuple[RiskScore, list[Estimate]]:
    prediction, free = estimation.solution.prediction, estimation.uncertainties[0]
    contrasts, coefficients = design.contrasts(), prediction.coefficients

    def widest(each: list[Floats]) -> Floats:
        return np.column_stack([np.min(each, axis=0)[0], np.max(each, axis=0)[1]])

    limits = widest([each.intervals(contrasts) for each in estimation.uncertainties])
    stepped = [basis.discrete for basis in design.bases for _ in range(basis.width)]
    if (pure := unbounded.any(axis=1) & np.array(stepped, dtype=bool)).any():
        # A pure level's weight can grow while the others stay put, so it must not open theirs.
        held = [each.holding(contrasts[pure]) for each in estimation.uncertainties]
        limits[~pure] = widest([each.intervals(contrasts[~pure]) for each in held])
    limits = np.where(unbounded | undetermined[:, None], [-math.inf, math.inf], limits)
    weights = np.column_stack([contrasts @ coefficients, limits])
    noise = _rate_estimates(prediction.flips, estimation.rate_ends, free.space.noise)
    return design.score(coefficients[-1], weights), noise


def rates_within_bounds(flips: Floats, noise: FlipModel) -> list[Estimate]:
    """As `_rate_estimates`, where nothing narrows the intervals but what was declared."""
    lows, highs = (np.r_[np.mean(pair), pair] for pair in (noise.known, noise.highest_flips))
    return _rate_estimates(flips, np.column_stack([lows, highs]), noise)


def _rate_estimates(flips: Floats, ends: Floats, noise: FlipModel) -> list[Estimate]:
    """Of the mean rate, then those of negatives and of positives."""
    values = np.r_[flips.mean(), flips].tolist()
    return [
        Estimate(value, min(low, value), max(high, value)) if noise.size else Estimate(value)
        for value, (low, high) in zip(values, ends.tolist(), strict=True)
    ]


def table_fits(
    tables: CellTables, masses: Floats, rates: Floats, offsets: Floats, shifts: Floats
) -> list[TableFit]:
    return [
        TableFit(
            focus=partition.focus,
            edges=tuple(tuple(row.tolist()) for row in partition.edges),
            size=None if tables.exact else round(answer.effective_size, 6),
            shares=tuple((tables.totals[cells] / (size or 1)).tolist()),
            observed=_known(tables.rates[cells], tables.totals[cells]),
            fitted=_known(rates[cells], masses[cells]),
            offset=float(offset),
            masses=tuple(masses[cells].tolist()),
            source=source,
            trend_only=partition in tables.trend_only,
            intercept=float(shift),
        )
        for partition, answer, cells, size, offset, source, shift in zip(
            tables.partitions,
            tables.answers,
            tables.slices,
            tables.sizes,
            offsets,
            tables.sources,
            shifts,
            strict=True,
        )
    ]


def _known(rates: Floats, support: Floats) -> tuple[float | None, ...]:
    return tuple(
        r if s > 0 else None for r, s in zip(rates.tolist(), support.tolist(), strict=True)
    )
