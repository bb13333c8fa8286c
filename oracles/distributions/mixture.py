"""Mixtures. Every mean is linear in the components, so their closed forms carry over."""

import functools
import math
from collections.abc import Callable, Sequence

import attrs
import numpy as np

from oracles.arrays import Floats, Seed, as_tuple, by_value
from oracles.concepts import Concept, Halfspace
from oracles.distributions.finite import normalised
from oracles.interface import Answer, Partition
from oracles.interface.answers import weighted_sum
from oracles.interface.inputs.distribution import Conditional, Distribution
from oracles.interface.inputs.integration import DEFAULT_NODES, INTEGRATION_DELTA
from oracles.interface.inputs.nodes import Moments, Nodes


@attrs.frozen(slots=False)
class Mixture(Distribution):
    """Draw a component with probability in proportion to ``weights``, then draw from it."""

    components: tuple[Distribution, ...] = attrs.field(converter=as_tuple)
    weights: Floats = attrs.field(default=None, eq=by_value, hash=False)

    def __attrs_post_init__(self) -> None:
        if not all(isinstance(component, Distribution) for component in self.components):
            raise ValueError(f"components={self.components!r} must all be distributions.")
        if len(dimensions := {component.dimension for component in self.components}) != 1:
            raise ValueError(
                f"The components have dimensions {sorted(dimensions)}; "
                "a mixture needs at least one component, all of the same dimension."
            )
        weights = normalised(self.weights, len(self.components))
        present = tuple(c for c, weight in zip(self.components, weights, strict=True) if weight)
        object.__setattr__(self, "components", present)
        object.__setattr__(self, "weights", weights[weights > 0])

    @functools.cached_property
    def mean(self) -> Floats:
        return np.tensordot(self.weights, [c.mean for c in self.components], axes=1)

    @functools.cached_property
    def covariance(self) -> Floats:
        parts = [
            c.covariance + np.outer(c.mean - self.mean, c.mean - self.mean) for c in self.components
        ]
        return np.tensordot(self.weights, parts, axes=1)

    @property
    def effective_size(self) -> float:
        spread = float(self.weights**2 @ [1 / c.effective_size for c in self.components])
        return 1 / spread if spread else math.inf

    @functools.cached_property
    def support(self) -> Nodes | None:
        parts = [c.support for c in self.components if c.support is not None]
        return self._joined(parts) if len(parts) == len(self.components) else None

    @property
    def population(self) -> "Mixture":
        if math.isinf(self.effective_size):
            return self
        return Mixture([component.population for component in self.components], self.weights)

    @property
    def unit_dimension(self) -> int:
        return 1 + max(component.unit_dimension for component in self.components)

    def from_unit_cube(self, u: Floats) -> Floats:
        return self._by_component(
            u[:, 0], lambda c, rows: c.from_unit_cube(u[rows, 1 : 1 + c.unit_dimension])
        )

    def sample(self, size: int, *, rng: Seed = None) -> Floats:
        rng = np.random.default_rng(rng)
        choices = rng.random(self._sample_size(size))
        return self._by_component(choices, lambda c, rows: c.sample(len(rows), rng=rng))

    def nodes(self, size: int = DEFAULT_NODES, *, rng: Seed = 0) -> Nodes:
        rng = np.random.default_rng(rng)
        sizes = [max(int(size * weight), min(size, 64)) for weight in self.weights]
        return self._joined(
            [c.nodes(n, rng=rng) for c, n in zip(self.components, sizes, strict=True)]
        )

    def image(self, matrix: Floats) -> "Mixture | None":
        images = [image for c in self.components if (image := c.image(matrix)) is not None]
        return Mixture(images, self.weights) if len(images) == len(self.components) else None

    def integrate(
        self,
        tally: Callable[[Nodes], Moments],
        tolerance: float | None = None,
        delta: float = INTEGRATION_DELTA,
    ) -> Answer:
        return self._mix(lambda c: c.integrate(tally, tolerance, delta / len(self.components)))

    def chow(self, halfspace: Halfspace) -> Answer:
        return self._mix(lambda c: c.chow(halfspace))

    def disagreement(self, a: Concept, b: Concept, *, tolerance: float | None = None) -> Answer:
        return self._mix(lambda c: c.disagreement(a, b, tolerance=tolerance))

    def label_cells(
        self, concept: Concept, partition: Partition, *, tolerance: float | None = None
    ) -> Answer:
        return self._mix(lambda c: c.label_cells(concept, partition, tolerance=tolerance))

    def positive_cells(
        self,
        weights: Floats,
        thresholds: Floats,
        partitions: Sequence[Partition],
        *,
        tolerance: float | None = None,
    ) -> Answer:
        return self._mix(
            lambda c: c.positive_cells(weights, thresholds, partitions, tolerance=tolerance)
        )

    def marginal_weight(self, coordinate: int, values: Floats) -> tuple[Floats, Floats] | None:
        parts = self._marginal_weights(coordinate, values)
        return None if parts is None else (parts[:, 0].sum(axis=0), parts[:, 1].sum(axis=0))

    def _positive_given(
        self, weights: Floats, thresholds: Floats, coordinate: int, values: Floats
    ) -> Conditional:
        marginals = self._marginal_weights(coordinate, values)
        if marginals is None:
            return super()._positive_given(weights, thresholds, coordinate, values)
        # A point mass outweighs any density. Where there is neither, any answer is right.
        masses, densities = marginals[:, 0], marginals[:, 1]
        posterior = np.where(masses.any(axis=0), masses, np.minimum(densities, 1e200) + 1e-300)
        posterior /= posterior.sum(axis=0)
        parts = [c.positive_given(weights, thresholds, coordinate, values) for c in self.components]
        return Conditional(
            np.einsum("cv,chv->hv", posterior, [part.value for part in parts]),
            np.einsum("cv,chv->hv", posterior, [part.tolerance for part in parts]),
        )

    def _marginal_weights(self, coordinate: int, values: Floats) -> Floats | None:
        parts = [component.marginal_weight(coordinate, values) for component in self.components]
        if any(part is None for part in parts):
            return None
        return np.array(parts, dtype=np.float64) * self.weights[:, None, None]

    def _mix(self, answer: Callable[[Distribution], Answer]) -> Answer:
        return weighted_sum(map(answer, self.components), self.weights)

    def _joined(self, parts: Sequence[Nodes]) -> Nodes:
        weights = [part.weights * weight for part, weight in zip(parts, self.weights, strict=True)]
        return Nodes(np.vstack([part.points for part in parts]), np.concatenate(weights))

    def _by_component(
        self, choices: Floats, draw: Callable[[Distribution, np.ndarray], Floats]
    ) -> Floats:
        chosen = np.searchsorted(np.cumsum(self.weights[:-1]), choices, side="right")
        points = np.empty((len(choices), self.dimension))
        for index, component in enumerate(self.components):
            rows = np.flatnonzero(chosen == index)
            points[rows] = draw(component, rows)
        return points
