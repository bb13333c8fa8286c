"""The mean of sigmoid(offset + slopes @ x) under a Gaussian mixture, given part of x."""

from collections.abc import Iterator, Sequence

import numpy as np

from oracles.arrays import Bools, Floats, Ints
from sqlearn.fitting.mixture import Component

BLOCK = 1 << 19  # Array elements worked on at once.
LONGEST_RUN = 1024

# sigmoid(t) is within 5e-5 of the sum of share * Phi(slope * t), whose Gaussian mean is exact.
PROBIT_SHARES = (0.252201578098282, 0.585225059235736, 0.162573362665982)
PROBIT_SLOPES = (0.907930837449693, 0.577787276140136, 0.364037729479770)


def mean_sigmoid(mean: Floats, variance: Floats) -> Floats:
    from scipy.special import ndtr

    total = np.zeros_like(mean)
    for share, slope in zip(PROBIT_SHARES, PROBIT_SLOPES, strict=True):
        total += share * ndtr(mean * (slope / np.sqrt(1 + slope**2 * variance)))
    return total


def conditional_risks(
    components: Sequence[Component], slopes: Floats, offset: float, x: Floats
) -> Floats:
    """One risk for each row of ``x``, in which NaN marks a hidden value.

    Each pattern of gaps costs one factorisation, of the shown or the hidden block, whichever is
    smaller. Arrays run over [pattern, component, feature, row].
    """
    log_shares = np.log([component.share for component in components])[:, None]
    means = np.array([component.mean for component in components])
    covariances = np.array([component.covariance for component in components])
    precisions = np.linalg.inv(covariances)
    log_volumes = np.linalg.slogdet(covariances)[1][:, None]
    with_score = covariances @ slopes
    risks = np.empty(len(x))
    for rows, shown in _batches(~np.isnan(x), len(components)):
        values = x[rows].transpose(0, 2, 1)[:, None]
        if 2 * shown[0].sum() <= len(slopes):
            block = _positions(shown)
            residuals = _take(values, block) - _take(means[None, :, :, None], block)
            distance, shift, explained, log_volume = _forms(
                covariances, block, residuals, with_score
            )
            variance = np.maximum((with_score @ slopes)[:, None] - explained, 0)
        else:
            block = _positions(~shown)
            residuals = np.where(shown[:, None, :, None], values - means[:, :, None], 0)
            pulls = precisions @ residuals
            relief, shift, variance, log_volume = _forms(
                precisions, block, _take(pulls, block), slopes[None]
            )
            distance = np.einsum("pkdn,pkdn->pkn", residuals, pulls) - relief
            shift, log_volume = slopes @ residuals - shift, log_volume + log_volumes
        logs = log_shares - (distance + log_volume) / 2
        claims = np.exp(logs - logs.max(axis=1, keepdims=True))
        each = mean_sigmoid(offset + (means @ slopes)[:, None] + shift, variance)
        risks[rows] = (claims * each).sum(axis=1) / claims.sum(axis=1)
    return risks


def _positions(chosen: Bools) -> Ints:
    return np.nonzero(chosen)[1].reshape(len(chosen), -1)


def _take(array: Floats, block: Ints) -> Floats:
    """Each pattern's own features."""
    return np.take_along_axis(array, block[:, None, :, None], axis=2)


def _forms(
    matrices: Floats, block: Ints, t: Floats, vectors: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """t' A^-1 t, v' A^-1 t, v' A^-1 v and log det A, with A and v restricted to the block."""
    parts = matrices[:, block[:, :, None], block[:, None, :]].swapaxes(0, 1)
    whiten = np.linalg.inv(np.linalg.cholesky(parts))
    white_t, white_v = whiten @ t, whiten @ _take(vectors[None, :, :, None], block)
    return (
        np.einsum("pkdn,pkdn->pkn", white_t, white_t),
        (white_v.swapaxes(2, 3) @ white_t)[:, :, 0],
        (white_v**2).sum(axis=2),
        -2 * np.log(np.diagonal(whiten, axis1=2, axis2=3)).sum(axis=2, keepdims=True),
    )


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
