"""Gaussian inputs, with closed forms through the bivariate normal distribution."""

import functools
import math
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri, owens_t

from oracles.arrays import Floats, Seed, by_value, frozen_floats
from oracles.concepts import Halfspace
from oracles.interface import ROUNDING, Answer
from oracles.interface.inputs.distribution import Conditional, Distribution, check_dimension

_FAR = 40.0  # Standard deviations past which the normal distribution function is 0 or 1.
_SLACK = 1e-6  # In the correlations, enough for a covariance worked out in single precision.
_PARALLEL = 3e-8  # Below this sine, rounding would cost more than treating it as zero.


def _mean_vector(values: ArrayLike) -> Floats:
    return frozen_floats(values, "mean", ndim=1)


def _cov_matrix(values: ArrayLike) -> Floats:
    return frozen_floats(values, "cov", ndim=2)


@attrs.frozen(slots=False, repr=False)
class Gaussian(Distribution):
    """N(mean, cov). The covariance may be singular."""

    _mean: Floats = attrs.field(converter=_mean_vector, eq=by_value, hash=False)
    cov: Floats = attrs.field(converter=_cov_matrix, eq=by_value, hash=False)
    _factor: Floats = attrs.field(init=False, eq=False)
    """``cov = _factor @ _factor.T``, the largest direction first."""

    def __attrs_post_init__(self) -> None:
        check_dimension(self.dimension)
        if self.cov.shape != (self.dimension, self.dimension):
            raise ValueError(
                f"cov has shape {self.cov.shape}, but mean has {self.dimension} entries; "
                "cov must be square, with a row for each."
            )
        # Factoring the correlations keeps coordinates of very different scales accurate.
        scale = np.sqrt(np.abs(np.diag(self.cov)))
        divisor = np.where(scale > 0, scale, 1)
        correlation = self.cov / np.outer(divisor, divisor)
        values, vectors = np.linalg.eigh(correlation)
        if np.abs(correlation - correlation.T).max() > 10 * _SLACK or values[0] < -_SLACK:
            raise ValueError(
                f"cov={self.cov} is not a covariance: it must be symmetric, with no negative "
                "eigenvalue."
            )
        values = np.where(values > 1e-14 * values[-1], values, 0)
        factor = scale[:, None] * (vectors * np.sqrt(values))[:, ::-1]
        object.__setattr__(self, "_factor", factor)

    def __repr__(self) -> str:
        return f"Gaussian(mean={self.mean.tolist()}, cov={self.cov.tolist()})"

    @classmethod
    def correlated(cls, dimension: int, correlation: float = 0.0) -> "Gaussian":
        """Standard coordinates, with correlation ``correlation ** abs(i - j)``."""
        check_dimension(dimension)
        index = np.arange(int(dimension))
        return cls(np.zeros(len(index)), float(correlation) ** np.abs(index[:, None] - index))

    @property
    def mean(self) -> Floats:
        return self._mean

    @property
    def covariance(self) -> Floats:
        return self.cov

    def from_unit_cube(self, u: Floats) -> Floats:
        return np.asarray(self.mean + ndtri(u) @ self._factor.T)

    def sample(self, size: int, *, rng: Seed = None) -> Floats:
        shape = (self._sample_size(size), self.dimension)
        return self.mean + np.random.default_rng(rng).standard_normal(shape) @ self._factor.T

    def image(self, matrix: Floats) -> "Gaussian":
        factor = matrix @ self._factor
        return Gaussian(matrix @ self.mean, factor @ factor.T)

    def quantile_edges(self, coordinate: int, cells: int) -> Floats:
        deviation = self._deviations[coordinate]
        edges = self.mean[coordinate] + deviation * ndtri(np.arange(1, cells) / cells)
        return np.unique(edges) if deviation else np.empty(0)

    def marginal_weight(self, coordinate: int, values: Floats) -> tuple[Floats, Floats]:
        offsets, deviation = values - self.mean[coordinate], self._deviations[coordinate]
        if deviation == 0:
            return (offsets == 0).astype(np.float64), np.zeros(len(values))
        return np.zeros(len(values)), normal_density(offsets / deviation) / deviation

    def chow(self, halfspace: Halfspace) -> Answer:
        [direction], [score] = self._standardised(halfspace.weights[None], halfspace.threshold)
        balance = 2 * ndtr(score) - 1
        moments = balance * self.mean + 2 * normal_density(score) * (self._factor @ direction)
        return Answer(np.append(moments, balance), ROUNDING * max(np.abs(moments).max(), 1))

    def _halfspace_disagreement(self, weights: Floats, thresholds: Floats) -> Answer:
        directions, scores = self._standardised(weights, thresholds)
        both = _both_below(scores[:1], directions[:1], scores[1:], directions[1])
        return Answer(max(ndtr(scores).sum() - 2 * both.value[0, 0], 0), 2 * both.tolerance)

    _has_positive_below = True

    def _positive_below(
        self, weights: Floats, thresholds: Floats, coordinate: int, edges: Floats
    ) -> Answer:
        directions, scores = self._standardised(weights, thresholds)
        # x_i < edge is itself a halfspace: -x_i > -edge.
        spread = math.sqrt((axis := -self._factor[coordinate]) @ axis)
        edge_scores = _scores(edges - self.mean[coordinate], np.array(spread))
        return _both_below(scores, directions, edge_scores, axis / (spread or 1))

    def _positive_given(
        self, weights: Floats, thresholds: Floats, coordinate: int, values: Floats
    ) -> Conditional:
        loadings, axis = weights @ self._factor, self._factor[coordinate]
        slopes = loadings @ axis / (axis @ axis or 1)
        residual = np.linalg.norm(loadings - np.outer(slopes, axis), axis=1)
        residual[residual < 1e-12 * np.linalg.norm(loadings, axis=1)] = 0
        margins = np.outer(slopes, values - self.mean[coordinate])
        margins += (weights @ self.mean - thresholds)[:, None]
        return Conditional.within(ndtr(_scores(margins, residual[:, None])), ROUNDING)

    def _standardised(self, weights: Floats, thresholds: Floats | float) -> tuple[Floats, Floats]:
        """Each halfspace as ``direction @ z > -score``, for a standard normal z."""
        loadings = weights @ self._factor
        spread = np.sqrt(np.vecdot(loadings, loadings))
        # Weights in the null space leave only rounding behind.
        varies = spread > 1e-14 * (np.abs(weights) @ self._deviations)
        directions = loadings / np.where(varies, spread, np.inf)[:, None]
        return directions, _scores(weights @ self.mean - thresholds, spread * varies)

    @functools.cached_property
    def _deviations(self) -> Floats:
        return np.sqrt(self.cov.diagonal())


def normal_density(z: Floats | float) -> Any:
    return np.exp(-np.square(z) / 2) / math.sqrt(2 * math.pi)


def _scores(margins: Floats, spread: Floats) -> Floats:
    """``margins / spread``; with no spread, a margin of zero is on the negative side."""
    if np.count_nonzero(spread) < spread.size:
        flat = np.where(margins > 0, _FAR, -_FAR)
        return np.where(spread > 0, _scores(margins, np.where(spread > 0, spread, 1)), flat)
    return np.minimum(np.maximum(margins, -_FAR * spread), _FAR * spread) / spread


def bivariate_normal(a: Floats, b: Floats, cosine: Floats, sine: Floats) -> Floats:
    """Pr(U < a, V < b) for standard normals with correlation ``cosine``, by Owen's formula."""
    # The formula divides by both limits, and is continuous across zero.
    a, b = (np.where(np.abs(limit) < 1e-50, 1e-50, limit) for limit in (a, b))
    root = np.maximum(sine, _PARALLEL)
    below_a, below_b = ndtr(a), ndtr(b)
    value = (below_a + below_b - ((a > 0) != (b > 0))) / 2
    value = value - owens_t(a, (b - cosine * a) / (a * root))
    value -= owens_t(b, (a - cosine * b) / (b * root))
    if (parallel := sine < _PARALLEL).any():
        nested, opposed = np.minimum(below_a, below_b), np.maximum(below_a + below_b - 1, 0)
        value = np.where(parallel, np.where(cosine > 0, nested, opposed), value)
    return np.asarray(value)


def _both_below(scores: Floats, directions: Floats, limits: Floats, axis: Floats) -> Answer:
    """Pr(direction @ z < score, axis @ z < limit), with a row for each score."""
    cosine = (directions @ axis)[:, None]
    sine = np.linalg.norm(directions - cosine * axis, axis=1, keepdims=True)
    sine[cosine == 0] = 1  # Also where either side is constant.
    error = np.minimum(sine, 1e-15 / np.maximum(sine, _PARALLEL)).max()
    return Answer(bivariate_normal(scores[:, None], limits[None], cosine, sine), ROUNDING + error)
