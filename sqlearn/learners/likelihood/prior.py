"""The penalties on slopes and on bends, each as heavy as the data favour."""

import functools
import math
from collections.abc import Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.distributions.gaussian import normal_density
from sqlearn.learners.likelihood.algebra import ridge_terms
from sqlearn.learners.likelihood.parameters import Space

FAINT_RIDGE = 1e-3
"""Keeps the intercept and the rate finite when the counts say nothing of them."""
_IMAGINED_WEIGHTS, _TYPICAL_SQUARE = 6, 0.5
_POWERS = np.linspace(-1, 2, 7)
_VARIANCE_FLOORS = (0.1, 1.0)
"""Added to each principal component's variance, under a negative power and under a positive one.
So favouring the main components leaves the minor ones alike, and rules out no direction."""
_RELATIVE_RIDGES = np.logspace(-3, 1.5, 37)
_HIGHEST_SCORE = 1.5
_SWEEPS, _GRID = 4, 60
_LIGHTEST, _HEAVIEST = 0.02, 30.0
"""The first keeps a curve finite where it could separate the labels. The second is over the
information, and leaves a straight line."""
DECLARED_NOISE = 5.0
"""The chi-squared that a unit of flip rate gains where flips are declared, so ties go to noise."""


@attrs.frozen(eq=False)
class Prior:
    """As it stands near the parameters ``at``.

    To explain the same counts with more noise, the rarer label must become rarer still and the
    slopes steeper. The ridge eases by as much, or it would favour clean labels for no reason.
    """

    ridge: float
    space: Space
    at: Floats
    shape: Floats
    """The precision of the slopes, over ``ridge``."""
    favours_noise: bool = False
    bends: Floats | float = 0.0
    """The penalty on each slope's square, for curves."""

    def penalty(self, parameters: Floats) -> float:
        slopes, others = parameters[: self.space.width], parameters[self.space.width :]
        rise = self.space.rate_gradient @ (parameters - self.at)
        square = (
            self.ridge * math.exp(-2 * self._steepening() * rise) * slopes @ self.shape @ slopes
        )
        square += (self.bends * slopes) @ slopes
        favour = DECLARED_NOISE * self.favours_noise * rise
        return float(square + FAINT_RIDGE * others @ others - favour)

    def quadratic(self) -> tuple[Floats, Floats]:
        """The precision, and minus half the penalty's gradient."""
        width, by_rate = self.space.width, self.space.rate_gradient
        slopes, easing = self.at[:width], -self._steepening() * by_rate[width:]
        pull = self.ridge * (self.shape @ slopes)
        precision = np.empty((len(self.at),) * 2)
        np.multiply(self.ridge, self.shape, out=precision[:width, :width])
        precision[:width, width:] = pull[:, None] * easing
        precision[width:, :width] = precision[:width, width:].T
        precision[width:, width:] = slopes @ pull * easing[:, None] * easing
        descent = -np.concatenate([pull, slopes @ pull * easing])
        precision[np.diag_indices(width)] += self.bends
        descent[:width] -= self.bends * slopes
        precision[width:, width:] += FAINT_RIDGE * np.eye(len(self.at) - width)
        descent[width:] -= FAINT_RIDGE * self.at[width:]
        return precision, descent + DECLARED_NOISE * self.favours_noise / 2 * by_rate

    def updated(self, slopes: Floats, covariance: Floats) -> "Prior":
        """One step of MacKay's rule toward the ridge under which the counts are most likely."""
        held = self.ridge * np.einsum("ij,ij", covariance, self.shape)
        determined = max(len(slopes) - held - np.sum(self.bends * covariance.diagonal()), 0)
        # As if a few more weights of typical size had been seen, to steady it on weak counts.
        straight = max(len(slopes) - int(np.count_nonzero(self.bends)), 1)
        imagined = _IMAGINED_WEIGHTS * _typical_square(self.space) / straight
        ridge = (determined + _IMAGINED_WEIGHTS) / (slopes @ self.shape @ slopes + imagined)
        return attrs.evolve(self, ridge=float(ridge))

    def _steepening(self) -> float:
        """The derivative of the slopes' logarithm by the rate, for a normal score."""
        signal = 1 - 2 * self.space.rate(self.at)
        score = min(abs(self.at[self.space.width]) / signal, _HIGHEST_SCORE)
        return float(score * math.erf(score / math.sqrt(2)) / (signal * normal_density(score)))


def _typical_square(space: Space) -> float:
    """Of the strength in real tables, less what flips can be expected to take from it."""
    return _TYPICAL_SQUARE * (1 - space.noise.lowest_rate - space.noise.highest_rate)


def likely_shape(space: Space, jacobian: Floats, residuals: Floats, at: Floats) -> Floats:
    """How far the ridge should favour the main principal components of the columns.

    In real tables the label often follows what the features share, and a few fragments can tell
    little else. So each component's prior variance is a power of its own variance: the posterior
    mean of ``_POWERS``, given the whitened ``jacobian`` and ``residuals`` at the parameters ``at``.
    Bends would crowd those components, so with curves the ridge treats all slopes alike.
    """
    covariance = space.covariance
    if (width := len(covariance)) < 2 or space.curves:
        return np.eye(width)
    variances, axes = _components(covariance.tobytes())

    def spreads(power: float) -> Floats:
        """Every power expects the same strength."""
        relative = (variances + _VARIANCE_FLOORS[int(power > 0)]) ** power
        return np.asarray(np.sqrt(relative * width / (relative @ variances)))

    by_slope, by_intercept = jacobian[:, :width], jacobian[:, width]
    absorbed = by_intercept @ by_slope / (by_intercept @ by_intercept + FAINT_RIDGE)
    by_slope = by_slope - np.outer(by_intercept, absorbed)
    by_axis, signal = by_slope @ axes, residuals + by_slope @ at[:width]
    information, score = by_axis.T @ by_axis, signal @ by_axis
    ridges = _RELATIVE_RIDGES * width / _typical_square(space)
    each = (
        ridge_terms(information * np.outer(s, s), score * s, ridges) for s in map(spreads, _POWERS)
    )
    imagined = _IMAGINED_WEIGHTS * (np.log(_RELATIVE_RIDGES) - _RELATIVE_RIDGES)
    evidence = np.array([explained - volume + imagined for explained, volume in each]) / 2
    chances = np.exp(evidence - evidence.max()).sum(axis=1)
    root = axes / spreads(chances @ _POWERS / chances.sum())
    return np.asarray(root @ root.T)


def cautious_shape(covariance: Floats) -> Floats:
    """The ridge's shape for intervals: halfway between limiting weights and limiting the score.

    Fragments say little about the difference of two nearly equal features, and real tables often
    give it a large weight. A plain ridge would report that weight as known to be small.
    """
    variances, axes = _components(covariance.tobytes())
    root = axes * np.clip(variances, 1e-6, 1) ** 0.25
    return np.asarray(root @ root.T)


@functools.lru_cache(maxsize=1)
def _components(entries: bytes) -> tuple[Floats, Floats]:
    """The variances and axes of the correlations, given a covariance. A fit asks several times."""
    covariance = np.frombuffer(entries).reshape((math.isqrt(len(entries) // 8),) * 2)
    scales = np.sqrt(np.diag(covariance))
    return np.linalg.eigh(covariance / np.outer(scales, scales))


def smoothing_penalties(curves: Sequence[Floats], precision: Floats, pull: Floats) -> Floats:
    """What to add to the diagonal of ``precision``, to minimise ``p' precision p - 2 pull p``.

    Each of ``curves`` holds one feature's roughness for the leading parameters, and 0 for those of
    other features. It is scaled by the posterior mean of the scale's logarithm, given the other
    curves. Unlike the likeliest scale, that moves smoothly with the data.
    """
    penalties = np.zeros(len(pull))
    for roughness in curves:
        penalties[: len(roughness)] += roughness
    for _ in range(_SWEEPS if len(curves) > 1 else len(curves)):
        covariance = np.linalg.inv(precision + np.diag(penalties))
        centre = covariance @ pull
        for roughness in curves:
            own = np.flatnonzero(roughness)
            marginal, roots = np.linalg.inv(covariance[np.ix_(own, own)]), np.sqrt(roughness[own])
            information = (marginal - np.diag(penalties[own])) / np.outer(roots, roots)
            scale = _likely_scale(information, marginal @ centre[own] / roots)
            penalties[own] = scale * roughness[own]
    return penalties


def _likely_scale(information: Floats, pull: Floats) -> float:
    """Of a plain ridge, with a flat prior on its logarithm."""
    largest = max(float(np.linalg.eigvalsh(information)[-1]), 1)
    scales = np.geomspace(_LIGHTEST, _HEAVIEST * largest, _GRID)
    evidence = np.subtract(*ridge_terms(information, pull, scales)) / 2
    chances = np.exp(evidence - evidence.max())
    return float(np.exp(chances @ np.log(scales) / chances.sum()))
