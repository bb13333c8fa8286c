"""A Gaussian mixture: a summary of the reference that holds averages and no rows.

scikit-learn's GaussianMixture fitted 4,096 skewed rows of 10 features no better, in 23 times as
long (3.5 times if cut to as many rounds), and importing it adds 0.6 s to every command.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from oracles.arrays import Floats, frozen_floats
from sqlearn.cells.thinning import thinned

MOST_COMPONENTS = 12
MOST_PARAMETERS = 4000
MOST_ROWS = 4096
LEAST_ROWS = 25  # In a component. An average over fewer would come close to being a row.
ROUNDS = 6
BORROWED = 0.03
JITTER = 1e-6  # Keeps duplicate and constant columns solvable.


@attrs.frozen
class Component:
    share: float
    mean: tuple[float, ...]
    covariance: tuple[tuple[float, ...], ...]

    def __attrs_post_init__(self) -> None:
        size = len(frozen_floats(self.mean, "A component's mean", ndim=1))
        covariance = frozen_floats(self.covariance, "A component's covariance", ndim=2)
        if not (
            0 < self.share <= 1
            and covariance.shape == (size, size)
            and np.allclose(covariance, covariance.T)
            and np.linalg.eigvalsh(covariance)[0] > JITTER / 2
        ):
            raise ValueError(
                "A component needs a share in (0, 1] and a positive definite covariance that is "
                "as wide as its mean."
            )


class _Mixture(NamedTuple):
    shares: Floats
    means: Floats
    covariances: Floats

    @classmethod
    def of(cls, sums: Floats, dimension: int) -> "_Mixture":
        """From each component's sums of the `_products`."""
        first, second = np.triu_indices(dimension + 1)
        moments = np.empty((len(sums), dimension + 1, dimension + 1))
        moments[:, first, second] = moments[:, second, first] = sums / sums[:, :1]
        means = moments[:, 0, 1:]
        covariances = moments[:, 1:, 1:] - means[:, :, None] * means[:, None, :]
        return cls(sums[:, 0] / sums[:, 0].sum(), means, covariances)

    def components(self) -> tuple[Component, ...]:
        return tuple(
            Component(float(share), tuple(mean.tolist()), tuple(map(tuple, covariance.tolist())))
            for share, mean, covariance in zip(*self, strict=True)
        )

    def memberships(self, products: Floats) -> tuple[Floats, float]:
        """Each component's claim on each row, and the log likelihood up to a constant."""
        whiten = np.linalg.inv(np.linalg.cholesky(self.covariances))
        heights = np.log(self.shares) + np.log(np.diagonal(whiten, axis1=1, axis2=2)).sum(axis=1)
        affine = np.concatenate([-whiten @ self.means[:, :, None], whiten], axis=2)
        first, second = np.triu_indices(affine.shape[2])
        forms = (affine.swapaxes(1, 2) @ affine)[:, first, second] / (1 + (first == second))
        logs = heights[:, None] - forms @ products
        top = logs.max(axis=0)
        claims = np.exp(np.maximum(logs - top, -60))  # Underflow is slow.
        total = claims.sum(axis=0)
        return claims / total, float((top + np.log(total)).sum())


def fit_mixture(points: Floats, weights: Floats, size: float) -> tuple[Component, ...]:
    """Fit standardised points worth ``size`` rows: one Gaussian, unless more beat it by AIC."""
    dimension = points.shape[1]
    overall = (points.T * weights) @ points + JITTER * np.eye(dimension)
    best = _Mixture(np.ones(1), np.zeros((1, dimension)), overall[None])
    parameters = (dimension + 1) * (dimension + 2) // 2
    rows = int(min(MOST_ROWS, size))
    count = min(MOST_COMPONENTS, MOST_PARAMETERS // parameters)
    count = min(count, rows // (2 * max(LEAST_ROWS, 2 * dimension)))
    if count > 1:
        chosen, shares = thinned(weights, rows)
        sample = points[np.repeat(chosen, np.rint(shares * rows).astype(int))]
        products = _products(sample)
        plain, most, last = best.memberships(products)[1], 0.0, -np.inf
        for found, likelihood in _expectation_maximisation(sample, products, count, overall):
            # A round can lose, when it drops the small component that held some outliers.
            if (gain := likelihood - plain - parameters * len(found.shares)) > most:
                best, most = found, gain
            if not most and gain + 2 * abs(gain - last) < 0:  # Later rounds add less than this.
                break
            last = gain
    return best.components()


def matched_to(
    components: Sequence[Component], points: Floats, weights: Floats
) -> tuple[Component, ...]:
    """One more round, on all the standardised points and with no floor under the variances.

    The mixture then has the points' own mean and covariance. A regression on hidden features needs
    that: any error in them biases its weights at first order.
    """
    if len(components) == 1:
        return tuple(components)
    mixture = _Mixture(*map(np.array, zip(*map(attrs.astuple, components), strict=True)))
    sums: Any = 0.0
    for start in range(0, len(points), MOST_ROWS):
        products = _products(points[(rows := slice(start, start + MOST_ROWS))])
        sums += (mixture.memberships(products)[0] * weights[rows]) @ products.T
    shares, means, covariances = _Mixture.of(sums[sums[:, 0] > 1e-9], points.shape[1])
    # Borrowing from one another leaves the total as it is, and steadies the small components.
    covariances += BORROWED * (np.tensordot(shares, covariances, 1) - covariances)
    return _Mixture(shares, means, covariances + JITTER * np.eye(points.shape[1])).components()


def _products(sample: Floats) -> Floats:
    """Each product of two entries of (1, x), which makes either step of EM one matrix product."""
    columns = np.vstack([np.ones(len(sample)), sample.T])
    return np.concatenate([column * columns[k:] for k, column in enumerate(columns)])


def _expectation_maximisation(
    sample: Floats, products: Floats, count: int, overall: Floats
) -> Iterator[tuple[_Mixture, float]]:
    """The mixture after each round, with its log likelihood."""
    least_variances = np.array([_least_variance(column) for column in sample.T])
    members = _split(sample, count)
    for _ in range(ROUNDS):
        members = members[members.sum(axis=1) >= LEAST_ROWS]
        shares, means, covariances = _Mixture.of(members @ products.T, len(overall))
        covariances += 1e-3 * overall
        lacking = least_variances - np.diagonal(covariances, axis1=1, axis2=2)
        covariances += np.maximum(lacking, JITTER)[:, :, None] * np.eye(len(overall))
        mixture = _Mixture(shares, means, covariances)
        members, likelihood = mixture.memberships(products)
        yield mixture, likelihood


def _least_variance(column: Floats) -> float:
    """On a grid, a density above 1 / spacing would claim more than all of a value's mass."""
    spacings = np.diff(np.sort(column))
    spacings = spacings[spacings > 0]
    return float(np.median(spacings) ** 2 / (2 * np.pi)) if len(spacings) else 0.0


def _split(sample: Floats, count: int) -> Floats:
    """Starting memberships: cut the widest group across its main axis, again and again."""
    squashed = np.arcsinh(sample)  # Outliers must not take the cuts.
    groups = np.zeros(len(sample), dtype=np.int64)
    scatters = [np.inf]
    for new in range(1, count):
        widest = int(np.argmax(scatters))
        rows = np.flatnonzero(groups == widest)
        centred = squashed[rows] - squashed[rows].mean(axis=0)
        beyond = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1] > 0
        if beyond.all() or not beyond.any():
            break
        groups[rows[beyond]] = new
        scatters[widest] = _scatter(centred[~beyond])
        scatters.append(_scatter(centred[beyond]))
    return np.eye(len(scatters))[:, groups]


def _scatter(rows: Floats) -> float:
    return float(np.vdot(rows, rows) - np.square(np.ones(len(rows)) @ rows).sum() / len(rows))
