"""What a row's shown values say about its hidden ones, under a Gaussian with a few factors."""

import attrs
import numpy as np

from oracles.arrays import Floats, Ints, frozen_floats
from sqlearn.fitting.transitions import Matrix, as_rows, has_shape

MOST_FACTORS = 16
LEAST_UNIQUE = 0.01
"""Of a column's variance, the share that the others never explain, whatever a sample suggests."""
_CELLS_AT_ONCE = 2**18


@attrs.frozen
class Factors:
    """Each column is ``mean + scale * (loadings @ z + sqrt(unique) * e)``, for standard normal
    ``z`` and ``e``. With up to `MOST_FACTORS` columns, that is any Gaussian."""

    means: tuple[float, ...]
    scales: tuple[float, ...]
    loadings: Matrix
    unique: tuple[float, ...]

    def __attrs_post_init__(self) -> None:
        width, factors = len(self.means), len(self.loadings[0]) if self.loadings else 0
        if not (
            len(self.scales) == len(self.unique) == width
            and 0 < factors <= MOST_FACTORS
            and has_shape(self.loadings, width, factors)
            and min(self.scales) >= 0 < min(self.unique)
        ):
            raise ValueError(
                f"The summary of the inputs needs a mean, a scale, 1 to {MOST_FACTORS} loadings "
                "and a positive unique variance for each column."
            )
        frozen_floats([self.means, self.scales, self.unique], "The inputs' summary", ndim=2)

    @classmethod
    def of(cls, x: Floats, weights: Floats) -> "Factors":
        """Each covariance comes from the rows that show both of its columns."""
        from scipy.linalg import eigh  # Slow to import, and predictions never need it.

        shown = ~np.isnan(x)
        totals = np.maximum(weights @ shown, 1e-300)
        means = weights @ np.where(shown, x, 0) / totals
        centred = np.where(shown, x - means, 0)
        scales = np.sqrt(weights @ centred**2 / totals) * (np.fmax.reduce(x) > np.fmin.reduce(x))
        rooted = centred * np.sqrt(weights)[:, None] / np.where(scales > 0, scales, np.inf)
        together = weights.sum() if shown.all() else (shown.T * weights) @ shown
        correlation = np.clip(rooted.T @ rooted / np.maximum(together, 1e-300), -1, 1)
        width, factors = x.shape[1], min(x.shape[1], MOST_FACTORS)
        sizes, axes = eigh(correlation, subset_by_index=(width - factors, width - 1))
        # Tipping and Bishop's estimate: each factor sheds the mean variance of those left out.
        rest = max((correlation.trace() - sizes.sum()) / max(width - factors, 1), LEAST_UNIQUE)
        loadings = axes * np.sqrt(np.maximum(sizes - rest, 0))
        unique = np.maximum(1 - np.square(loadings).sum(axis=1), LEAST_UNIQUE)
        return cls(
            tuple(means.tolist()), tuple(scales.tolist()), as_rows(loadings), tuple(unique.tolist())
        )

    def fill(self, x: Floats) -> None:
        """Put each hidden value's expectation in its place."""
        rows = np.flatnonzero(np.isnan(x).any(axis=1))
        for part in self.parts(rows, 0):
            x[part] = self._given(x[part])[0]

    def parts(self, rows: Ints, cells: int) -> list[Ints]:
        """The rows in groups that stay small, if the caller adds ``cells`` numbers a row."""
        each = len(self.means) + MOST_FACTORS**2 + cells
        step = max(_CELLS_AT_ONCE // each, 1)
        return [rows[start : start + step] for start in range(0, len(rows), step)]

    def sums(self, x: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """For each row, the mean and the covariance of ``weights @ row`` given what it shows."""
        filled, precision = self._given(x)
        hidden = np.isnan(x)[:, None, :] * (weights * self.scales)
        shared = hidden @ np.array(self.loadings)
        covariance = shared @ np.linalg.solve(precision, shared.mT)
        return filled @ weights.T, covariance + (hidden * self.unique) @ hidden.mT

    def _given(self, x: Floats) -> tuple[Floats, Floats]:
        """The rows filled, and the precision of each one's factors."""
        loadings, scales, hidden = np.array(self.loadings), np.array(self.scales), np.isnan(x)
        scaled, factors = loadings / np.array(self.unique)[:, None], loadings.shape[1]
        each = (scaled[:, :, None] * loadings[:, None, :]).reshape(len(loadings), -1)
        precision = np.eye(factors) + (~hidden @ each).reshape(-1, factors, factors)
        standard = np.where(hidden, 0, x - self.means) / np.where(scales > 0, scales, np.inf)
        z = np.linalg.solve(precision, (standard @ scaled)[..., None])[..., 0]
        return np.where(hidden, self.means + scales * (z @ loadings.T), x), precision
