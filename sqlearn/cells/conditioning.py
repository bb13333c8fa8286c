"""The mean of sigmoid(offset + slopes @ x) under a Gaussian mixture, given part of x."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints
from sqlearn.cells.mixture import Component

BLOCK = 1 << 19  # Array elements worked on at once.
LONGEST_RUN = 1024

# A logistic variable, as a mixture of normal ones. The sigmoid is then within 2e-5, and within 3%
# down to risks of one in a million, of a sum of probits, whose Gaussian means are exact.
LOGISTIC_SHARES = np.array([0.11937464, 0.42382128, 0.34962464, 0.10039134, 0.00678810])
LOGISTIC_SCALES = np.array([0.99610887, 1.43354051, 2.01876227, 2.78316574, 3.79871228])


def mean_sigmoid(mean: Floats, variance: Floats) -> Floats:
    from scipy.special import ndtr

    scores = mean[..., None] / np.sqrt(np.add.outer(variance, LOGISTIC_SCALES**2))
    return np.asarray(ndtr(scores, out=scores) @ LOGISTIC_SHARES)


def _mean_sigmoid_slopes(mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """Its derivative by the mean, and twice that by the variance."""
    by_mean, by_variance, squares = np.zeros_like(mean), np.zeros_like(mean), mean**2
    for share, scale in zip(LOGISTIC_SHARES, LOGISTIC_SCALES, strict=True):
        precision = 1 / (scale**2 + variance)
        density = np.exp(np.maximum(squares * (precision / -2), -200))  # Underflow is slow.
        density *= share * np.sqrt(precision / (2 * np.pi))
        by_mean += density
        by_variance -= density * precision
    return by_mean, by_variance * mean


def conditional_risks(
    components: Sequence[Component], slopes: Floats, offset: float, x: Floats
) -> Floats:
    """One risk for each row of ``x``, in which NaN marks a hidden value."""
    risks = np.empty(len(x))
    for rows, given in _conditioned(components, slopes, x):
        risks[rows] = given.risks(offset)
    return risks


class Sensitivities(NamedTuple):
    risks: Floats
    by_offset: Floats
    by_slopes: Floats
    spreads: Floats
    """The covariance of each feature with the score, given what the row shows."""


def sensitivities(
    components: Sequence[Component], slopes: Floats, offset: float, x: Floats, *, spreads: bool
) -> Sensitivities:
    """The `conditional_risks` with their derivatives. Unless asked for, ``spreads`` are 0."""
    found = Sensitivities(*np.empty((2, len(x))), *np.zeros((2, *x.shape)))
    for rows, given in _conditioned(components, slopes, x):
        claims, log_odds = given.claims, offset + given.means
        by_mean, by_variance = _mean_sigmoid_slopes(log_odds, given.variances)
        by_mean *= claims
        found.risks[rows] = given.risks(offset)
        found.by_offset[rows] = by_mean.sum(axis=1)
        found.by_slopes[rows] = given.combined(by_mean, claims * by_variance)
        if spreads:
            between = log_odds - (claims * log_odds).sum(axis=1, keepdims=True)
            found.spreads[rows] = given.combined(claims * between, claims)
    return found


class _Forms(NamedTuple):
    """Of a block A of each matrix, each row's t and a vector v. ``whiten`` is A^-1/2."""

    whiten: Floats
    white_t: Floats
    white_v: Floats

    @classmethod
    def of(cls, matrices: Floats, block: Ints, t: Floats, vectors: Floats) -> "_Forms":
        parts = matrices[:, block[:, :, None], block[:, None, :]].swapaxes(0, 1)
        whiten = np.linalg.inv(np.linalg.cholesky(parts))
        return cls(whiten, whiten @ t, whiten @ _take(vectors[None, :, :, None], block))

    def scalars(self) -> tuple[Floats, Floats, Floats, Floats]:
        """t' A^-1 t, v' A^-1 t, v' A^-1 v and log det A."""
        whiten, white_t, white_v = self
        return (
            np.einsum("pkdn,pkdn->pkn", white_t, white_t),
            (white_v.swapaxes(2, 3) @ white_t)[:, :, 0],
            (white_v**2).sum(axis=2),
            -2 * np.log(np.diagonal(whiten, axis1=2, axis2=3)).sum(axis=2, keepdims=True),
        )


@attrs.frozen(eq=False)
class _Given:
    """Each component, given the shown values. Arrays run over [pattern, component, ..., row]."""

    claims: Floats
    means: Floats
    """Of the score, as are the variances."""
    variances: Floats
    components: tuple[Floats, Floats, Floats]
    """Their means, their covariances, and the covariance of each feature with the score."""
    values: Floats
    shown: Bools
    forms: _Forms
    """Of the shown block of the covariances, or of the hidden block of the precisions."""
    of_shown: bool

    def risks(self, offset: float) -> Floats:
        terms = mean_sigmoid(offset + self.means, self.variances)
        return np.asarray(np.einsum("pkn,pkn->pn", self.claims, terms))

    def combined(self, on_means: Floats, on_spreads: Floats) -> Floats:
        """As [pattern, row, feature]: a weighted sum over the components of each feature's mean,
        plus one of its covariance with the score."""
        (means, covariances, with_score), (whiten, white_t, white_v) = self.components, self.forms
        white = white_t * on_means[:, :, None] - white_v * on_spreads[:, :, None]
        block, total = _positions(self.shown == self.of_shown), means.T @ on_means
        if self.of_shown:
            loadings = whiten @ covariances[:, block].swapaxes(0, 1)
            total += with_score.T @ on_spreads + (loadings.swapaxes(2, 3) @ white).sum(axis=1)
        else:
            moves = (whiten.swapaxes(2, 3) @ white).sum(axis=1)
            total[np.arange(len(block))[:, None], block] -= moves
        known = self.values[:, 0] * on_means.sum(axis=1, keepdims=True)
        return np.where(self.shown[:, :, None], known, total).swapaxes(1, 2)


def _conditioned(
    components: Sequence[Component], slopes: Floats, x: Floats
) -> Iterator[tuple[Ints, _Given]]:
    """Each pattern of gaps costs one factorisation, of the shown or the hidden block, whichever is
    smaller. Arrays run over [pattern, component, feature, row]."""
    log_shares = np.log([component.share for component in components])[:, None]
    means = np.array([component.mean for component in components])
    covariances = np.array([component.covariance for component in components])
    precisions = np.linalg.inv(covariances)
    log_volumes = np.linalg.slogdet(covariances)[1][:, None]
    with_score = covariances @ slopes
    for rows, shown in _batches(~np.isnan(x), len(components)):
        values = x[rows].transpose(0, 2, 1)[:, None]
        if of_shown := bool(2 * shown[0].sum() <= len(slopes)):
            block = _positions(shown)
            residuals = _take(values, block) - _take(means[None, :, :, None], block)
            forms = _Forms.of(covariances, block, residuals, with_score)
            distance, shift, explained, log_volume = forms.scalars()
            variance = np.maximum((with_score @ slopes)[:, None] - explained, 0)
        else:
            block = _positions(~shown)
            residuals = np.where(shown[:, None, :, None], values - means[:, :, None], 0)
            pulls = precisions @ residuals
            forms = _Forms.of(precisions, block, _take(pulls, block), slopes[None])
            relief, shift, variance, log_volume = forms.scalars()
            distance = np.einsum("pkdn,pkdn->pkn", residuals, pulls) - relief
            shift, log_volume = slopes @ residuals - shift, log_volume + log_volumes
        logs = log_shares - (distance + log_volume) / 2
        claims = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -200))
        claims /= claims.sum(axis=1, keepdims=True)
        scores, moments = (means @ slopes)[:, None] + shift, (means, covariances, with_score)
        yield rows, _Given(claims, scores, variance, moments, values, shown, forms, of_shown)


def _positions(chosen: Bools) -> Ints:
    return np.nonzero(chosen)[1].reshape(len(chosen), -1)


def _take(array: Floats, block: Ints) -> Floats:
    """Each pattern's own features."""
    return np.take_along_axis(array, block[:, None, :, None], axis=2)


def _batches(shown: Bools, components: int) -> Iterator[tuple[Ints, Bools]]:
    """Rectangles of row numbers, a line for each pattern, whose patterns show equally many.

    A short line repeats its last row, so that common and rare patterns alike are vectorised.
    """
    packed = np.packbits(shown, axis=1)
    order = np.lexsort(packed.T)
    begins = np.r_[True, (packed[order[1:]] != packed[order[:-1]]).any(axis=1)]
    begins[::LONGEST_RUN] = True
    starts = np.flatnonzero(begins)
    lengths = np.diff(starts, append=len(order))
    patterns = shown[order[starts]]
    shapes = np.column_stack([patterns.sum(axis=1), 2 ** np.ceil(np.log2(lengths))]).astype(int)
    dimension = shown.shape[1]
    for count, width in np.unique(shapes, axis=0):
        runs = np.flatnonzero((shapes == (count, width)).all(axis=1))
        work = components * (width * dimension + min(count, dimension - count) ** 2)
        for part in np.array_split(runs, min(len(runs), -(-len(runs) * work // BLOCK))):
            steps = np.minimum(np.arange(width), lengths[part, None] - 1)
            yield order[starts[part, None] + steps], patterns[part]
