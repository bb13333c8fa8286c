"""The flip-rate profile: which rate of uniform flips goes with a hypothesis, given the answers.

Flips at rate r turn a chance q of a positive label into q + r (1 - 2 q). So every prediction is
linear in r, a squared loss is a parabola in r, and a log likelihood is concave. The same holds
for a rate for each class.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oracles.arrays import Bools, Floats
from oracles.interface import ROUNDING, CellAnswer, Noise

MAX_RATE = 0.45
"""Rates are fitted up to this where nothing bounds them. It already takes 100 times the examples
of clean labels; for a higher one, declare a bound."""
_HALVINGS = 30
_LEAST_CHANCE = 1e-15


class RateProfile(NamedTuple):
    """For each hypothesis, its least loss over the rates allowed, and the rate that gives it."""

    losses: Floats
    rates: Floats


def highest_rate(noise: Noise) -> float:
    """The highest flip rate to fit, under an oracle's declaration."""
    return MAX_RATE if noise.bound is None else noise.bound


def after_flips(chances: Any, rate: Any) -> Any:
    """The chance that a label is observed as positive."""
    return chances + rate * (1 - 2 * chances)


def parabola_profile(level: Floats, slope: Floats, curvature: Floats, bound: float) -> RateProfile:
    """For losses of ``level + slope * rate + curvature * rate**2``."""
    rates = np.clip(-slope / (2 * np.maximum(curvature, 1e-300)), 0, bound)
    return RateProfile(level + rates * (slope + rates * curvature), rates)


def squared_profile(chances: Floats, observed: Floats, bound: float) -> RateProfile:
    """For the sum of (label - chance)^2, with ``chances`` as ``[hypothesis, cell]``.

    ``observed`` is the weight of each (cell, label).
    """
    seen, positive, shifts = observed.sum(axis=1), observed[:, 1], 1 - 2 * chances
    agreement = shifts @ positive
    slope = 2 * ((shifts * chances) @ seen - agreement)
    level = agreement + np.square(chances) @ seen
    return parabola_profile(level, slope, np.square(shifts) @ seen, bound)


def class_profile(chances: Floats, observed: Floats, bounds: tuple[float, float]) -> RateProfile:
    """As `squared_profile`, with a rate for true negatives and one for true positives, which are
    the columns of ``rates``. Each hypothesis may have its own ``observed``."""
    seen, positive = observed.sum(axis=-1), observed[..., 1]
    shifts = np.stack([1 - chances, -chances], axis=1)
    level = (positive * (1 - 2 * chances) + seen * chances**2).sum(axis=-1)
    slope = 2 * np.vecdot(shifts, (seen * chances - positive)[:, None])
    curvature = (shifts * seen[..., None, :]) @ shifts.mT
    # The least point of a rectangle is that of the plane, or else lies on an edge.
    tried = [np.clip(-np.vecdot(np.linalg.pinv(curvature), slope[:, None]) / 2, 0, bounds)]
    for free, held in ((0, 1), (1, 0)):
        for end in (0, bounds[held]):
            along = slope[:, free] + 2 * end * curvature[:, 0, 1]
            best = parabola_profile(level, along, curvature[:, free, free], bounds[free]).rates
            tried.append(np.where(np.arange(2) == free, best[:, None], end))
    rates = np.array(tried)
    losses = level + np.vecdot(rates, slope + np.vecdot(curvature, rates[..., None, :]))
    return RateProfile(losses.min(axis=0), rates[losses.argmin(axis=0), np.arange(len(level))])


def likelihood_profile(
    chances: Floats, observed: Floats, bound: float, least: float = 0.0
) -> RateProfile:
    """As `squared_profile`, for the negative log likelihood and rates from ``least`` up."""
    negative, positive = np.maximum(observed, 0).T
    shifts = 1 - 2 * chances

    def fitted(rates: Floats) -> Floats:
        return np.clip(chances + rates[:, None] * shifts, _LEAST_CHANCE, 1 - _LEAST_CHANCE)

    low, high = np.full(len(chances), float(least)), np.full(len(chances), float(bound))
    for _ in range(_HALVINGS if least < bound else 0):
        middle = (low + high) / 2
        at = fitted(middle)
        rising = np.vecdot(shifts, positive / at - negative / (1 - at)) > 0
        low, high = np.where(rising, middle, low), np.where(rising, high, middle)
    rates = np.where(low == least, low, high)  # A rate at either limit is exactly that limit.
    at = fitted(rates)
    return RateProfile(-np.log(at) @ positive - np.log1p(-at) @ negative, rates)


def likelihood_terms(tables: Floats, answer: CellAnswer) -> tuple[Floats, Floats]:
    """One answer's ``chances`` and ``observed``, for `likelihood_profile`. Those of several
    answers go end to end. ``tables`` are predictions of its value: ``[hypothesis, cell, label]``.

    A frequency with mean p has variance p / n + v, where v is any noise added to it. That is the
    variance of a multinomial's with mean p + n v, so both sides are shifted by n v. Unshifted,
    noise in a cell that a hypothesis calls empty would outweigh everything else.
    """
    added, weight = answer.noise_variance, answer.effective_size
    if math.isinf(weight):
        weight = 1 / (math.sqrt(added) + ROUNDING)
    seen = (tables if answer.correction is None else tables @ answer.correction) + weight * added
    masses = seen.sum(axis=-1)
    chances = np.divide(seen[..., 1], masses, out=np.full(masses.shape, 0.5), where=masses > 0)
    return chances, weight * (answer.frequencies.reshape(-1, 2) + weight * added)


class RateInterval(NamedTuple):
    low: Floats
    high: Floats

    @property
    def exists(self) -> Bools:
        return self.low <= self.high


def explaining_rates(
    gaps: Floats, slopes: Floats, slack: Floats | float, bound: float
) -> RateInterval:
    """For each row, the rates up to ``bound`` with every ``|gaps - rate * slopes| <= slack``.

    ``gaps`` are answers less their clean predictions, which move by ``slopes`` per unit of rate.
    """
    slopes = np.where(np.abs(slopes) < 1e-100, 1e-100, slopes)
    lows, highs = np.sort([(gaps - slack) / slopes, (gaps + slack) / slopes], axis=0)
    return RateInterval(np.maximum(lows.max(axis=1), 0), np.minimum(highs.min(axis=1), bound))
