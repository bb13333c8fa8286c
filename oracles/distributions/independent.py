"""Distributions whose coordinates are independent."""

import functools
from typing import Any

import attrs
import numpy as np

from oracles.arrays import Floats, as_tuple, frozen_floats
from oracles.concepts import Concept, Conjunction, DecisionList, Parity
from oracles.interface import ROUNDING, Answer, Partition
from oracles.interface.inputs.distribution import Conditional, Distribution, check_dimension
from oracles.interface.inputs.nodes import Moments, Nodes

MAX_ENUMERATED_BITS = 18
_MOST_SUMMED_VALUES = 2**21


class Independent(Distribution):
    """Knowing one coordinate says nothing of the rest, so conditioning on it needs no cells."""

    def _positive_given(
        self, weights: Floats, thresholds: Floats, coordinate: int, values: Floats
    ) -> Conditional:
        others, needed = self._rest_must_exceed(weights, thresholds, coordinate, values)

        def tally(nodes: Nodes) -> Moments:
            rates = np.empty(needed.shape)
            for row, direction in enumerate(others):
                sums = nodes.points @ direction
                order = np.argsort(sums)
                above = np.append(np.cumsum(nodes.weights[order[::-1]])[::-1], 0)
                rates[row] = above[np.searchsorted(sums[order], needed[row], side="right")]
            return Moments.of_events(rates)

        answer = self.integrate(tally)
        return Conditional.within(answer.value, answer.tolerance)

    @staticmethod
    def _rest_must_exceed(
        weights: Floats, thresholds: Floats, coordinate: int, values: Floats
    ) -> tuple[Floats, Floats]:
        """The other coordinates' weights, and the threshold left for them at each value."""
        others = weights.copy()
        others[:, coordinate] = 0
        return others, thresholds[:, None] - np.outer(weights[:, coordinate], values)


@attrs.frozen(slots=False)
class Product(Independent):
    """Independent coordinates, each a frozen SciPy distribution such as ``stats.lognorm(1)``."""

    marginals: tuple[Any, ...] = attrs.field(converter=as_tuple)

    def __attrs_post_init__(self) -> None:
        check_dimension(self.dimension)
        for marginal in self.marginals:
            if not hasattr(marginal, "dist") or not np.isfinite(marginal.ppf(0.5)):
                raise ValueError(
                    f"{marginal!r} is not a frozen SciPy distribution with valid parameters; "
                    "write, for example, scipy.stats.norm(0, 1)."
                )

    @property
    def dimension(self) -> int:
        return len(self.marginals)

    @functools.cached_property
    def mean(self) -> Floats:
        return np.array([marginal.mean() for marginal in self.marginals], dtype=np.float64)

    @functools.cached_property
    def covariance(self) -> Floats:
        return np.diag([float(marginal.var()) for marginal in self.marginals])

    def from_unit_cube(self, u: Floats) -> Floats:
        return np.column_stack([_quantiles(m, u[:, i]) for i, m in enumerate(self.marginals)])

    def marginal_weight(self, coordinate: int, values: Floats) -> tuple[Floats, Floats]:
        marginal, nothing = self.marginals[coordinate], np.zeros(len(values))
        if hasattr(marginal.dist, "pmf"):
            return marginal.pmf(values), nothing
        return nothing, marginal.pdf(values)


def _quantiles(marginal: Any, levels: Floats) -> Floats:
    """SciPy searches anew for each quantile of a count; one table of steps is far quicker."""
    if len(levels) > 1000 and hasattr(marginal.dist, "pmf") and not hasattr(marginal.dist, "xk"):
        low, high = marginal.ppf([levels.min(), levels.max()])
        if high - low < len(levels):
            return np.asarray(low + np.searchsorted(marginal.cdf(np.arange(low, high)), levels))
    return np.asarray(marginal.ppf(levels))


def _bias(bias: Any) -> float | tuple[float, ...]:
    values = frozen_floats(bias, "bias", ndim=min(np.ndim(bias), 1))
    if ((values < 0) | (values > 1)).any():
        raise ValueError(f"bias={bias!r} must lie in [0, 1]: it is the chance of a 1.")
    return tuple(values.tolist()) if values.ndim else float(values)


@attrs.frozen(slots=False)
class BooleanCube(Independent):
    """{0, 1}^d. ``bias`` is the chance of a 1: one number, or one for each coordinate."""

    _dimension: int = attrs.field()
    bias: float | tuple[float, ...] = attrs.field(default=0.5, converter=_bias)

    def __attrs_post_init__(self) -> None:
        check_dimension(self._dimension)
        if np.shape(self.bias) not in ((), (self._dimension,)):
            raise ValueError(f"bias={self.bias} must be one number, or {self._dimension} of them.")

    @functools.cached_property
    def mean(self) -> Floats:
        return np.full(int(self._dimension), self.bias)

    @property
    def covariance(self) -> Floats:
        return np.diag(self.mean * (1 - self.mean))

    @functools.cached_property
    def support(self) -> Nodes | None:
        small = self.dimension <= MAX_ENUMERATED_BITS
        return self._every_setting(list(range(self.dimension))) if small else None

    def label_cells(
        self, concept: Concept, partition: Partition, *, tolerance: float | None = None
    ) -> Answer:
        """A rule reads few bits, so a sum over those and the focus is exact in any dimension."""
        if self.support is None and type(concept) in (Conjunction, DecisionList, Parity):
            read = sorted({*concept.coordinates, *partition.focus})  # type: ignore[attr-defined]
            if read[-1] < self.dimension and self.dimension << len(read) <= _MOST_SUMMED_VALUES:
                cells = self._every_setting(read).label_cells(concept, partition)
                return Answer(cells.mean, ROUNDING)
        return super().label_cells(concept, partition, tolerance=tolerance)

    def _every_setting(self, coordinates: list[int]) -> Nodes:
        """Of these bits, with the others left at 0."""
        bits = (np.arange(2 ** len(coordinates))[:, None] >> np.arange(len(coordinates))) & 1
        weights = np.where(bits, self.mean[coordinates], 1 - self.mean[coordinates]).prod(axis=1)
        points = np.zeros((np.count_nonzero(weights), self.dimension))
        points[:, coordinates] = bits[weights > 0]
        return Nodes(points, weights[weights > 0])

    def from_unit_cube(self, u: Floats) -> Floats:
        return (u < self.mean).astype(np.float64)

    def quantile_edges(self, coordinate: int, cells: int) -> Floats:
        return np.array([0.5] if 0 < self.mean[coordinate] < 1 else [])

    def marginal_weight(self, coordinate: int, values: Floats) -> tuple[Floats, Floats]:
        bias = self.mean[coordinate]
        return (values == 1) * bias + (values == 0) * (1 - bias), np.zeros(len(values))
