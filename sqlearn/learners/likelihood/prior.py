"""A ridge on the slopes that does not take sides between noise and overlap."""

import functools
import math

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.distributions.gaussian import normal_density
from sqlearn.learners.likelihood.algebra import ridge_terms
from sqlearn.learners.likelihood.model import Space

FAINT_RIDGE = 1e-3
"""Keeps the intercept and the rate finite when the counts say nothing of them."""
_IMAGINED_WEIGHTS, _TYPICAL_SQUARE = 6, 0.4
_POWERS = np.linspace(-1, 2, 7)
_VARIANCE_FLOOR = 0.1
"""Added to each principal component's variance, so that no direction is ruled out."""
_RELATIVE_RIDGES = np.logspace(-3, 1.5, 37)
_HIGHEST_SCORE = 1.5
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
        imagined = (
            _IMAGINED_WEIGHTS
            * _TYPICAL_SQUARE
            / max(len(slopes) - int(np.count_nonzero(self.bends)), 1)
        )
        ridge = (determined + _IMAGINED_WEIGHTS) / (slopes @ self.shape @ slopes + imagined)
        return attrs.evolve(self, ridge=float(ridge))

    def _steepening(self) -> float:
        """The derivative of the slopes' logarithm by the rate, for a normal score."""
        signal = 1 - 2 * self.space.rate(self.at)
        score = min(abs(self.at[self.space.width]) / signal, _HIGHEST_SCORE)
        return float(score * math.erf(score / math.sqrt(2)) / (signal * normal_density(score)))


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
        relative = (variances + _VARIANCE_FLOOR) ** power
        return np.asarray(np.sqrt(relative * width / (relative @ variances)))

    by_slope, by_intercept = jacobian[:, :width], jacobian[:, width]
    absorbed = by_intercept @ by_slope / (by_intercept @ by_intercept + FAINT_RIDGE)
    by_slope = by_slope - np.outer(by_intercept, absorbed)
    by_axis, signal = by_slope @ axes, residuals + by_slope @ at[:width]
    information, score = by_axis.T @ by_axis, signal @ by_axis
    evidence = np.array(
        [_log_evidence(information * np.outer(s, s), score * s) for s in map(spreads, _POWERS)]
    )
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


def _log_evidence(information: Floats, score: Floats) -> Floats:
    """For each of a range of ridges on the slopes of a least-squares problem, with its prior."""
    ridges = _RELATIVE_RIDGES * len(score) / _TYPICAL_SQUARE
    explained, log_determinants = ridge_terms(information, score, ridges)
    imagined = _IMAGINED_WEIGHTS * (np.log(_RELATIVE_RIDGES) - _RELATIVE_RIDGES)
    return np.asarray((explained - log_determinants + imagined) / 2)
