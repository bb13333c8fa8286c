"""The known input distribution: one numerical path, which subclasses replace by closed forms."""

import abc
import functools
import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar, cast

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Seed, whole_number
from oracles.interface.answers import ROUNDING, Answer
from oracles.interface.concept import Concept, classes_of, predicted
from oracles.interface.halfspace import Halfspace
from oracles.interface.inputs.integration import DEFAULT_NODES, INTEGRATION_DELTA, integrate
from oracles.interface.inputs.nodes import Moments, Nodes, unit_points
from oracles.interface.partition import Partition

MAX_DIMENSION = 2_000
MAX_SAMPLE_VALUES = 10**9
_REMEMBERED = 256

T = TypeVar("T")


@attrs.frozen(eq=False)
class Conditional:
    """Pr(h = 1 | x_i) and its accuracy: a row for each halfspace, a column for each value."""

    value: Floats
    tolerance: Floats

    @classmethod
    def within(cls, value: Floats, tolerance: ArrayLike) -> "Conditional":
        return cls(value, np.broadcast_to(np.asarray(tolerance, dtype=np.float64), value.shape))


class Distribution(abc.ABC):
    """A known distribution of inputs. Unlabelled points from it are free.

    A subclass gives its moments and `from_unit_cube`. Where ``tolerance`` is an argument it is
    an aim for the numerical path; the answer carries the tolerance that was reached.
    """

    @property
    @abc.abstractmethod
    def mean(self) -> Floats: ...

    @property
    @abc.abstractmethod
    def covariance(self) -> Floats: ...

    @abc.abstractmethod
    def from_unit_cube(self, u: Floats) -> Floats:
        """Map uniform points, with `unit_dimension` columns, to points of this distribution."""

    @property
    def dimension(self) -> int:
        return len(self.mean)

    @property
    def unit_dimension(self) -> int:
        return self.dimension

    @property
    def effective_size(self) -> float:
        """The rows that a reference table is worth; infinite for a formula."""
        return math.inf

    @property
    def support(self) -> Nodes | None:
        """Every point with its probability, if there are few enough to list."""
        return None

    @property
    def population(self) -> "Distribution":
        """This distribution taken as exact, as a simulation draws from it."""
        return self

    def sample(self, size: int, *, rng: Seed = None) -> Floats:
        shape = (self._sample_size(size), self.unit_dimension)
        return self.from_unit_cube(np.random.default_rng(rng).random(shape))

    def nodes(self, size: int = DEFAULT_NODES, *, rng: Seed = 0) -> Nodes:
        """The whole `support` if there is one, otherwise about ``size`` evenly spread points."""
        return self.support or Nodes.equal(
            self.from_unit_cube(unit_points(self.unit_dimension, size, rng))
        )

    def image(self, matrix: Floats) -> "Distribution | None":
        """The distribution of ``matrix @ x``, where it has a closed form."""
        return None

    def quantile_edges(self, coordinate: int, cells: int) -> Floats:
        """Edges that cut one coordinate into about this many equally likely cells."""
        return self._quantile_nodes.quantile_edges(coordinate, cells)

    def expect(
        self,
        function: Callable[[Floats], ArrayLike],
        *,
        bounds: tuple[float, float] | None = None,
        tolerance: float | None = None,
        delta: float = INTEGRATION_DELTA,
    ) -> Answer:
        """The mean of a vectorised function. Without ``bounds``, its range is taken as seen."""
        return self.integrate(lambda nodes: nodes.moments(function, bounds), tolerance, delta)

    def chow(self, halfspace: Halfspace) -> Answer:
        """E[h (x, 1)], with h in {-1, +1}."""

        def signed(x: Floats) -> Any:
            return (2 * halfspace.predict(x) - 1)[:, None] * np.column_stack([x, np.ones(len(x))])

        return self.expect(signed)

    def disagreement(self, a: Concept, b: Concept, *, tolerance: float | None = None) -> Answer:
        """The probability that two concepts differ."""
        if isinstance(a, Halfspace) and isinstance(b, Halfspace):
            if not a.dimension == b.dimension == self.dimension:
                raise ValueError(
                    f"The halfspaces have {a.dimension} and {b.dimension} weights, but the inputs "
                    f"have {self.dimension} coordinates; give one weight for each."
                )
            pair = np.array([a.weights, b.weights]), np.array([a.threshold, b.threshold])
            if (exact := self._halfspace_disagreement(*pair)) is not None:
                return exact
        classes = max(classes_of(a), classes_of(b))
        return self.expect(
            lambda x: predicted(a, x, classes) != predicted(b, x, classes),
            bounds=(0, 1),
            tolerance=tolerance,
        )

    def cell_probabilities(self, partition: Partition) -> Answer:
        always = self.positive_cells(np.zeros((1, self.dimension)), np.array([-1.0]), [partition])
        return attrs.evolve(always, value=always.value.reshape(partition.shape))

    def label_cells(
        self, concept: Concept, partition: Partition, *, tolerance: float | None = None
    ) -> Answer:
        """The probability of each (cell, label) under any concept."""
        self._check_coordinates(partition.focus)
        if isinstance(concept, Halfspace) and self._has_closed_form([partition]):
            weights = np.array([np.zeros(self.dimension), concept.weights])
            both = self.positive_cells(weights, np.array([-1.0, concept.threshold]), [partition])
            table = np.column_stack([both.value[0] - both.value[1], both.value[1]])
            return Answer(np.maximum(table, 0).reshape(*partition.shape, 2), 2 * both.tolerance)
        tally = functools.partial(Nodes.label_cells, concept=concept, partition=partition)
        if not isinstance(concept, Halfspace) or self.support is not None:
            return self.integrate(tally, tolerance)
        integral = functools.partial(self.integrate, tally)
        return self.remembered_integral((concept, partition), integral, tolerance)

    def positive_cells(
        self,
        weights: Floats,
        thresholds: Floats,
        partitions: Sequence[Partition],
        *,
        tolerance: float | None = None,
    ) -> Answer:
        """Pr(h = 1, cell): a row for each halfspace, and the partitions' cells side by side."""
        weights, thresholds = self._halfspaces(weights, thresholds)
        self._check_coordinates(c for partition in partitions for c in partition.focus)
        if not self._has_closed_form(partitions):
            return self.integrate(
                lambda n: Moments.of_events(n.positive_cells(weights, thresholds, partitions)),
                tolerance,
            )
        below = [
            self._positive_below(weights, thresholds, p.focus[0], np.append(p.edges[0], np.inf))
            for p in partitions
        ]
        cells = np.hstack([np.diff(answer.value, axis=1, prepend=0) for answer in below])
        return Answer(np.maximum(cells, 0), 2 * max(answer.tolerance for answer in below))

    def positive_given(
        self, weights: ArrayLike, thresholds: ArrayLike, coordinate: int, values: ArrayLike
    ) -> Conditional:
        """Pr(h = 1 | x_i = value), for many halfspaces and values at once."""
        weights, thresholds = self._halfspaces(weights, thresholds)
        self._check_coordinates([coordinate])
        column = np.atleast_1d(np.asarray(values, dtype=np.float64))
        return self._positive_given(weights, thresholds, coordinate, column)

    def marginal_weight(self, coordinate: int, values: Floats) -> tuple[Floats, Floats] | None:
        """One coordinate's point mass and density at each value, where they are known."""
        return None

    def integrate(
        self,
        tally: Callable[[Nodes], Moments],
        tolerance: float | None = None,
        delta: float = INTEGRATION_DELTA,
    ) -> Answer:
        """The shared numerical path: a finite sum, or independent sets of Sobol points."""
        if self.support is not None:
            exact = tally(self.support)
            return Answer(exact.mean, ROUNDING * max(exact.width, np.abs(exact.mean).max(), 1))
        return integrate(self, tally, tolerance, delta)

    def _check_coordinates(self, coordinates: Iterable[int]) -> None:
        last = self.dimension - 1
        for coordinate in coordinates:
            whole_number(coordinate, "coordinate", least=0, most=last)

    def _sample_size(self, size: int) -> int:
        return whole_number(size, "size", least=0, most=MAX_SAMPLE_VALUES // self.dimension)

    def _halfspace_disagreement(self, weights: Floats, thresholds: Floats) -> Answer | None:
        """That of two halfspaces, where it has a closed form."""
        return None

    def _has_closed_form(self, partitions: Sequence[Partition]) -> bool:
        return self._has_positive_below and all(len(each.focus) == 1 for each in partitions)

    @property
    def _has_positive_below(self) -> bool:
        return False

    def _positive_below(
        self, weights: Floats, thresholds: Floats, coordinate: int, edges: Floats
    ) -> Answer:
        """Pr(h = 1, x_i < edge), for each halfspace and edge."""
        raise NotImplementedError(f"{type(self).__name__} has no closed form.")

    def _positive_given(
        self, weights: Floats, thresholds: Floats, coordinate: int, values: Floats
    ) -> Conditional:
        """Condition on the value's cell."""
        partition, rates = self.remembered(
            (coordinate, weights.tobytes(), thresholds.tobytes()),
            lambda: self._cell_rates(weights, thresholds, coordinate),
        )
        located = partition.locate(values[:, None])
        return Conditional(rates.value[:, located], rates.tolerance[:, located])

    def _cell_rates(
        self, weights: Floats, thresholds: Floats, coordinate: int
    ) -> tuple[Partition, Conditional]:
        cells = int(np.clip(self.effective_size / 100, 2, 64))
        partition = Partition((coordinate,), [self.quantile_edges(coordinate, cells)])
        weights = np.vstack([weights, np.zeros(self.dimension)])
        joint = self.positive_cells(weights, np.append(thresholds, -1), [partition], tolerance=4e-4)
        mass = np.maximum(joint.value[-1], ROUNDING)
        rates = np.minimum(joint.value[:-1] / mass, 1)
        # The change to the next cells shows how the rate moves inside each, but for the outer two.
        steps = np.pad(np.abs(np.diff(rates, axis=1)), ((0, 0), (1, 1)), constant_values=1)
        error = np.maximum(steps[:, 1:], steps[:, :-1]) + 2 * joint.tolerance / mass
        return partition, Conditional(rates, np.minimum(error, 1))

    def _halfspaces(self, weights: ArrayLike, thresholds: ArrayLike) -> tuple[Floats, Floats]:
        rows = np.atleast_2d(np.asarray(weights, dtype=np.float64))
        offsets = np.atleast_1d(np.asarray(thresholds, dtype=np.float64))
        if rows.shape != (len(offsets), self.dimension):
            raise ValueError(
                f"weights has shape {rows.shape}, but {len(offsets)} halfspaces on these inputs "
                f"need shape {(len(offsets), self.dimension)}."
            )
        return rows, offsets

    @functools.cached_property
    def _quantile_nodes(self) -> Nodes:
        return self.nodes(2**13)

    def remembered(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Sweeps and queries ask for the same integral many times over."""
        if key not in self._memory:
            if len(self._memory) >= _REMEMBERED:
                self._memory.clear()
            self._memory[key] = compute()
        return cast(T, self._memory[key])

    def remembered_integral(
        self, key: Hashable, integral: Callable[[float | None], Answer], tolerance: float | None
    ) -> Answer:
        """Rounding the aim down to a power of two lets nearby tolerances share one result."""
        aim = tolerance and 2.0 ** math.floor(math.log2(tolerance))
        known = self.remembered((key, aim), lambda: integral(aim))
        return attrs.evolve(known, value=known.value.copy())

    @functools.cached_property
    def _memory(self) -> dict[Hashable, object]:
        return {}


def check_dimension(dimension: int) -> None:
    whole_number(dimension, "dimension", most=MAX_DIMENSION)
