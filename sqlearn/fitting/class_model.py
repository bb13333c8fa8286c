"""A linear score for each true class: all that prediction needs, and no row of the data."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, softmax

from oracles.arrays import Floats, frozen_floats, one_hot
from sqlearn.data.features import Feature
from sqlearn.data.labels import Label
from sqlearn.data.names import value_key
from sqlearn.fitting.factors import Factors
from sqlearn.fitting.transitions import Matrix, check_transitions, has_shape

POINTS = 256


def column_terms(features: Sequence[Feature]) -> list[tuple[str, str]]:
    """The feature and level of each column. A number has no level, and a baseline no column."""
    return [(f.name, level) for f in features for level in f.levels[1:] or [""]]


def as_columns(features: Sequence[Feature], x: Floats) -> Floats:
    """Coded rows, with each category as 0/1 columns. Without categories, ``x`` itself."""
    if not any(feature.levels for feature in features):
        return x
    columns, start = np.empty((len(x), len(column_terms(features)))), 0
    for feature, values in zip(features, x.T, strict=True):
        own = columns[:, start : (start := start + feature.width)]
        own[:] = one_hot(values - 1, feature.width) if feature.levels else values[:, None]
        own[np.isnan(values)] = np.nan
    return columns


@attrs.frozen
class ClassModel:
    """P(true class | x) = softmax(weights @ columns + intercepts); see `as_columns`."""

    classes: tuple[Label, ...]
    """Of two, the second is the positive one."""
    features: tuple[Feature, ...]
    weights: Matrix
    """A row for each class."""
    intercepts: tuple[float, ...]
    transition_matrix: Matrix
    inputs: Factors

    def __attrs_post_init__(self) -> None:
        classes, width = len(self.classes), len(column_terms(self.features))
        if classes < 2 or len({None, *map(value_key, self.classes)}) <= classes:
            raise ValueError("The classes must be two or more different values.")
        if not (
            has_shape(self.weights, classes, width)
            and (len(self.intercepts), len(self.inputs.means)) == (classes, width)
        ):
            raise ValueError(
                f"Each of the {classes} classes needs an intercept and {width} weights, and the "
                "summary of the inputs must be as wide."
            )
        frozen_floats(np.c_[self.weights, self.intercepts], "The weights", ndim=2)
        check_transitions(self.transition_matrix, classes)

    @property
    def used(self) -> list[str]:
        """The features that bear on a prediction."""
        weighted = zip(column_terms(self.features), np.ptp(self.weights, axis=0), strict=True)
        return list(dict.fromkeys(name for (name, _), spread in weighted if spread))

    def probabilities(self, x: ArrayLike) -> Floats:
        return np.exp(self.log_chances(x))

    def log_chances(self, x: ArrayLike) -> Floats:
        """Of each true class, for each coded row. NaN marks a hidden value."""
        scores = self.scores(x)
        scores -= scores.max(axis=1, keepdims=True)
        scores -= np.log(np.exp(scores).sum(axis=1, keepdims=True))
        return scores

    def scores(self, x: ArrayLike) -> Floats:
        """`log_chances`, up to a constant for each row."""
        columns = as_columns(self.features, np.asarray(x, dtype=np.float64))
        weights = np.array(self.weights)
        # With each class contiguous, sums over the few classes run along the many rows.
        scores: Floats = (weights @ columns.T).T
        scores += self.intercepts
        cells = len(weights) * (weights.shape[1] + len(weights) + POINTS)
        for rows in self.inputs.parts(np.flatnonzero(np.isnan(scores[:, 0])), cells):
            means, covariances = self.inputs.sums(columns[rows], weights)
            scores[rows] = _averaged(means + self.intercepts, covariances)
        return scores


def _averaged(means: Floats, covariances: Floats) -> Floats:
    """About log E softmax(s), for normal scores s.

    Each difference of two scores shrinks as it would under a probit link (MacKay, 1992). With
    more than two classes that is biased, so it gives only the tails that Sobol's points miss.
    """
    variances = np.einsum("rkk->rk", covariances)
    spread = np.maximum(variances[:, :, None] + variances[:, None] - 2 * covariances, 0)
    against = (means[:, None] - means[:, :, None]) / np.sqrt(1 + np.pi / 8 * spread)
    shrunk: Floats = -np.logaddexp.reduce(against, axis=2)
    if means.shape[1] == 2:
        return shrunk
    sizes, axes = np.linalg.eigh(covariances)
    root = (axes * np.sqrt(np.maximum(sizes, 0))[:, None]) @ axes.mT
    chances = softmax(means[..., None] + root @ _normal_points(means.shape[1]), axis=1).sum(axis=2)
    return np.asarray(np.log(np.maximum(chances + np.exp(shrunk), 1e-300)))


@functools.cache
def _normal_points(dimension: int) -> Floats:
    from scipy.stats import qmc  # Slow to load.

    return np.asarray(ndtri(qmc.Sobol(dimension, scramble=False).random(POINTS) + 0.5 / POINTS).T)
