"""Cell averages on Gaussian inputs, in closed form."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from oracles.arrays import Floats
from oracles.distributions import Gaussian
from oracles.distributions.gaussian import bivariate_normal, normal_density
from oracles.interface import Partition
from sqlearn.learners.likelihood.design import Design

# A least-squares fit of the logistic distribution by normal ones. Its error is below 2e-5.
MIXTURE_SHARES = np.array([0.11937464, 0.42382128, 0.34962464, 0.10039134, 0.00678810])
MIXTURE_SCALES = np.array([0.99610887, 1.43354051, 2.01876227, 2.78316574, 3.79871228])
_FAR = 9.0
_LEAST_MASS = 1e-10  # A smaller difference of probabilities is mostly rounding.


class GaussianAverages:
    """For one-way tables and linear features that all vary.

    The sigmoid is the chance that the log odds exceed a logistic variable. With a normal one in
    its place, that event and ``x_i < edge`` are jointly normal.
    """

    def __init__(self, inputs: Gaussian, design: Design, partitions: Sequence[Partition]) -> None:
        fitted = [c for c, feature in enumerate(design.features) if feature.width]
        scales = np.array([design.features[c].scale for c in fitted])
        deviations = np.sqrt(np.diag(inputs.covariance))
        coordinates = np.concatenate([np.full(p.size + 1, p.focus[0]) for p in partitions])
        edges = np.concatenate([[-np.inf, *p.edges[0], np.inf] for p in partitions])
        with_columns = inputs.covariance[:, fitted] / scales

        self._mean = design.matrix(inputs.mean[None])[0]
        self._covariance = with_columns[fitted] / scales[:, None]
        self._loadings = (with_columns / deviations[:, None])[coordinates]
        standard = (edges - inputs.mean[coordinates]) / deviations[coordinates]
        self._edges = np.clip(standard, -_FAR, _FAR)[:, None]
        self._lower = np.flatnonzero(edges < np.inf)
        masses = self._between_edges(ndtr(self._edges))[:, 0]
        self.masses = np.where(masses > _LEAST_MASS, masses, 0)
        self._inverse_masses = 1 / np.where(self.masses > 0, self.masses, np.inf)

    def risks(self, coefficients: Floats) -> Floats:
        _, heights, cosines, sines = self._geometry(coefficients)
        below = bivariate_normal(self._edges, heights, -cosines, sines) @ MIXTURE_SHARES
        return np.clip(self._between_edges(below) * self._inverse_masses, 0, 1)

    def jacobian(self, coefficients: Floats) -> Floats:
        spreads, heights, cosines, sines = self._geometry(coefficients)
        on_boundary = (self._edges + cosines * heights) / sines
        density = MIXTURE_SHARES * normal_density(heights) / spreads
        by_height = density * ndtr(on_boundary)
        by_cosine = -density * normal_density(on_boundary) / sines
        by_variance = -(heights * by_height + cosines * by_cosine) @ (1 / spreads)
        below = by_height.sum(axis=1)[:, None] * self._mean
        below[:, :-1] += by_cosine.sum(axis=1)[:, None] * self._loadings
        below[:, :-1] += by_variance[:, None] * (self._covariance @ coefficients[:-1])
        return self._between_edges(below) * self._inverse_masses[:, None]

    def _geometry(self, coefficients: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Of the log odds less each normal: its SD, its mean in SDs and its angle to each axis."""
        weights = coefficients[:-1]
        spreads = np.sqrt(weights @ self._covariance @ weights + MIXTURE_SCALES**2)
        cosines = (self._loadings @ weights)[:, None] / spreads
        return spreads, self._mean @ coefficients / spreads, cosines, np.sqrt(1 - cosines**2)

    def _between_edges(self, below: Floats) -> Floats:
        return below[self._lower + 1] - below[self._lower]
