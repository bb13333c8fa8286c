"""Finitely many points: exact atoms, and a reference table that is itself a sample."""

import functools
from collections.abc import Callable

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, array_field, by_value, frozen_floats
from oracles.interface import ROUNDING, Answer, Partition
from oracles.interface.concentration import deviations
from oracles.interface.inputs.distribution import Conditional, Distribution, check_dimension
from oracles.interface.inputs.integration import INTEGRATION_DELTA
from oracles.interface.inputs.nodes import Moments, Nodes


def normalised(weights: ArrayLike | None, count: int) -> Floats:
    """``count`` weights that sum to one; equal ones by default."""
    values = np.ones(count) if weights is None else frozen_floats(weights, "weights", ndim=1)
    if len(values) != count:
        raise ValueError(f"There are {len(values)} weights for {count} entries; give one for each.")
    if not count or values.min() < 0 or values.max() == 0:
        raise ValueError(
            f"weights={values} must not be negative, and at least one entry must have weight."
        )
    return np.asarray(values / values.sum())


@attrs.frozen(slots=False)
class Atoms(Distribution):
    """Rows of ``points``, with probabilities in proportion to ``weights``."""

    points: Floats = array_field("points", ndim=2)
    weights: Floats = attrs.field(default=None, eq=by_value, hash=False)

    def __attrs_post_init__(self) -> None:
        check_dimension(self.points.shape[1])
        object.__setattr__(self, "weights", normalised(self.weights, len(self.points)))

    @property
    def dimension(self) -> int:
        return int(self.points.shape[1])

    @functools.cached_property
    def mean(self) -> Floats:
        return self.weights @ self.points

    @functools.cached_property
    def covariance(self) -> Floats:
        scaled = self.points - self.mean
        scaled *= np.sqrt(self.weights)[:, None]
        return np.asarray(scaled.T @ scaled)

    @functools.cached_property
    def support(self) -> Nodes:
        kept = slice(None) if self.weights.all() else self.weights > 0
        return Nodes(self.points[kept], self.weights[kept])

    @property
    def unit_dimension(self) -> int:
        return 1

    def from_unit_cube(self, u: Floats) -> Floats:
        below = np.cumsum(self.support.weights[:-1])
        return self.support.points[np.searchsorted(below, u[:, 0], side="right")]

    def marginal_weight(self, coordinate: int, values: Floats) -> tuple[Floats, Floats] | None:
        partition = self._each_value(coordinate)
        masses = self.cell_probabilities(partition).value[partition.locate(values[:, None])]
        return masses * np.isin(values, self.points[:, coordinate]), np.zeros(len(values))

    def _positive_given(
        self, weights: Floats, thresholds: Floats, coordinate: int, values: Floats
    ) -> Conditional:
        partition = self._each_value(coordinate)
        rates = self.support.positive_cells(weights, thresholds, [partition])
        rates /= self.cell_probabilities(partition).value
        return Conditional.within(rates[:, partition.locate(values[:, None])], ROUNDING)

    def _each_value(self, coordinate: int) -> Partition:
        return Partition((coordinate,), [np.unique(self.support.points[:, coordinate])[1:]])


@attrs.frozen(slots=False)
class Empirical(Atoms):
    """An unlabelled reference table, perhaps with survey weights.

    Its rows are a sample of the population, so every tolerance includes their sampling error,
    for functions chosen without looking at them. Unequal weights enter through Kish's effective
    size, which is an approximation. Conditioning on a value conditions on its quantile cell.
    """

    @functools.cached_property
    def effective_size(self) -> float:
        return float(1 / (self.weights @ self.weights))

    @property
    def population(self) -> Atoms:
        return Atoms(self.points, self.weights)

    def marginal_weight(self, coordinate: int, values: Floats) -> None:
        return None

    def integrate(
        self,
        tally: Callable[[Nodes], Moments],
        tolerance: float | None = None,
        delta: float = INTEGRATION_DELTA,
    ) -> Answer:
        seen, rows = tally(self.support), self.effective_size
        error = deviations(seen.variance, seen.width, rows, delta).max()
        return Answer(seen.mean, error + ROUNDING, effective_size=rows)

    def _positive_given(
        self, weights: Floats, thresholds: Floats, coordinate: int, values: Floats
    ) -> Conditional:
        return Distribution._positive_given(self, weights, thresholds, coordinate, values)
