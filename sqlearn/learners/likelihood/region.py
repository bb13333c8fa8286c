"""The 95% region of the flip rates and the strength: a normal law, cut by their limits.

The two rates are held as their mean, and their *imbalance*: how far that of positives exceeds it.
"""

from typing import NamedTuple

import attrs
import numpy as np

from oracles.arrays import Bools, Floats
from sqlearn.cells.score import NORMAL_95
from sqlearn.learners.likelihood.parameters import FlipModel

CHI_SQUARED_95 = NORMAL_95**2
SEARCHED = 3
"""The mean rate, the imbalance and the strength, in that order."""
_STEPS, _FINE_STEPS, _IMBALANCE_STEPS, _HALVINGS = 33, 1025, 9, 16


class RegionPoints(NamedTuple):
    """Points that cover the region."""

    rates: Floats
    imbalances: Floats
    strengths: Floats
    scores: Floats
    """Independent and standard normal, with a row for each of those three."""
    room: Floats
    """The chi-squared left for the other parameters."""
    sharp: Bools
    """Whether the strength is at its limit."""


@attrs.frozen(eq=False)
class Profile:
    """The three are ``means + loadings @ scores``, with ``loadings`` lower triangular."""

    means: Floats
    loadings: Floats
    noise: FlipModel
    reach: float
    """The largest strength, over ``1 - 2 rate``."""
    fitted_rate: float

    @property
    def evidence_of_noise(self) -> float:
        misfits = self._least_misfits(self._grid(self.noise.lowest_rate, self.noise.highest_rate))
        return float(misfits[0] - misfits.min())

    def region(self) -> RegionPoints:
        rates, threshold = self._plausible_rates()
        rates, imbalance_scores = self._plausible_imbalances(rates, threshold)
        rates, imbalance_scores = rates[:, None], imbalance_scores[:, None]
        rate_scores, likeliest = self._rate_scores(rates), self._strengths(rates, imbalance_scores)
        left = np.maximum(threshold - rate_scores**2 - imbalance_scores**2, 0)
        limits, width = (1 - 2 * rates) * self.reach, self._error(2) * np.sqrt(left)
        low, high = np.minimum(likeliest - width, limits), np.minimum(likeliest + width, limits)
        strengths = low + (high - low) * np.linspace(0, 1, _STEPS)
        strength_scores = (strengths - likeliest) / self._error(2)
        scores = np.array(np.broadcast_arrays(rate_scores, imbalance_scores, strength_scores))
        scores = scores.reshape(SEARCHED, -1)
        return RegionPoints(
            np.repeat(rates, _STEPS),
            self.means[1] + self.loadings[1] @ scores,
            np.maximum(strengths, 0).ravel(),
            scores,
            np.maximum(left - strength_scores**2, 0).ravel(),
            (strengths >= limits - 1e-12).ravel(),
        )

    def _plausible_rates(self) -> tuple[Floats, float]:
        """Mean rates across the region, and the chi-squared at its edge."""
        lowest, highest = self.noise.lowest_rate, self.noise.highest_rate
        for _ in range(2):  # The first pass may only narrow the range of rates.
            misfits = self._least_misfits(rates := self._grid(lowest, highest))
            threshold = float(misfits.min() + CHI_SQUARED_95)
            inside, spacing = rates[misfits <= threshold], (highest - lowest) / (_FINE_STEPS - 1)
            if len(inside) > _FINE_STEPS / 4 or not spacing:
                break
            lowest = max(inside.min() - spacing, self.noise.lowest_rate)
            highest = min(inside.max() + spacing, self.noise.highest_rate)
        kept = np.linspace(0, len(inside) - 1, min(len(inside), _STEPS)).round().astype(int)
        return inside[kept], threshold

    def _plausible_imbalances(self, rates: Floats, threshold: float) -> tuple[Floats, Floats]:
        """Each mean rate several times, beside scores of the imbalance across the region."""
        inside = self._best_imbalances(rates)
        if self.noise.size < 2:
            return rates, inside
        widest = np.sqrt(np.maximum(threshold - self._rate_scores(rates) ** 2, 0))
        outside = np.clip(self._imbalance_limits(rates), -widest, widest)
        for _ in range(_HALVINGS):  # The misfit is convex in the imbalance.
            middle = (inside + outside) / 2
            fits = self._misfits(rates, middle) <= threshold
            inside, outside = np.where(fits, middle, inside), np.where(fits, outside, middle)
        scores = np.linspace(inside[0], inside[1], _IMBALANCE_STEPS)
        return np.tile(rates, _IMBALANCE_STEPS), scores.ravel()

    def _grid(self, lowest: float, highest: float) -> Floats:
        steps = _FINE_STEPS if self.noise.size else 1
        return np.union1d(np.linspace(lowest, highest, steps), [self.fitted_rate])

    def _error(self, which: int) -> float:
        return max(float(self.loadings[which, which]), 1e-9)

    def _rate_scores(self, rates: Floats) -> Floats:
        return np.asarray((rates - self.means[0]) / self._error(0) * bool(self.noise.size))

    def _strengths(self, rates: Floats, imbalance_scores: Floats | float) -> Floats:
        """The likeliest, were there no limit."""
        by_rate, by_imbalance, _ = self.loadings[2]
        moved = by_rate * self._rate_scores(rates) + by_imbalance * imbalance_scores
        return np.asarray(self.means[2] + moved)

    def _excess(self, rates: Floats, imbalance_scores: Floats | float) -> Floats:
        """How far the likeliest strength is past its limit, in standard errors."""
        excess = self._strengths(rates, imbalance_scores) - (1 - 2 * rates) * self.reach
        return np.asarray(np.maximum(excess, 0) / self._error(2))

    def _misfits(self, rates: Floats, imbalance_scores: Floats) -> Floats:
        excess = self._excess(rates, imbalance_scores)
        return np.asarray(self._rate_scores(rates) ** 2 + imbalance_scores**2 + excess**2)

    def _imbalance_limits(self, rates: Floats) -> Floats:
        """As scores."""
        likeliest = self.means[1] + self.loadings[1, 0] * self._rate_scores(rates)
        return np.asarray((np.array(self.noise.imbalances(rates)) - likeliest) / self._error(1))

    def _best_imbalances(self, rates: Floats) -> Floats:
        """As scores."""
        if self.noise.size < 2:
            return np.zeros_like(rates)
        slope = self.loadings[2, 1] / self._error(2)
        unlimited = -slope * self._excess(rates, 0.0) / (1 + slope**2)
        return np.asarray(np.clip(unlimited, *self._imbalance_limits(rates)))

    def _least_misfits(self, rates: Floats) -> Floats:
        return self._misfits(rates, self._best_imbalances(rates))
