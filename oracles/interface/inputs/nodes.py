"""Weighted points that stand for a distribution, and the sums taken over them."""

import functools
from collections.abc import Callable, Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from oracles.arrays import Floats, Ints, Seed, slices
from oracles.interface.concept import Concept, classes_of, predicted
from oracles.interface.partition import Partition
from oracles.interface.values import evaluate, require_within

BLOCK_ROWS = 2**15
BLOCK_VALUES = 2**18  # Small enough to stay in cache.
_SOBOL_BITS = 30


def rows_at_once(entries: int | None) -> int:
    """How many rows to give a function with this many outputs; few, until that is known."""
    return 1024 if entries is None else min(max(2 * BLOCK_VALUES // entries, 16), BLOCK_ROWS)


@attrs.frozen(eq=False)
class Moments:
    """Mean and variance of each entry of some function, and the width of its range."""

    mean: Floats
    variance: Floats
    width: float

    @classmethod
    def of_events(cls, probabilities: Floats) -> "Moments":
        return cls(probabilities, probabilities * (1 - probabilities), 1.0)


@attrs.frozen(eq=False)
class Nodes:
    """``points`` with ``weights`` that sum to one."""

    points: Floats
    weights: Floats
    _labelled: dict[Concept, Ints] = attrs.field(init=False, factory=dict, repr=False)

    @classmethod
    def equal(cls, points: Floats) -> "Nodes":
        return cls(points, np.full(len(points), 1 / len(points)))

    def labels(self, concept: Concept) -> Ints:
        """A round asks for these once for each focus, so those of the last concept are kept."""
        if not type(concept).__module__.startswith("oracles."):  # A user's own may be mutable.
            return predicted(concept, self.points)
        if (known := self._labelled.get(concept)) is None:
            self._labelled.clear()
            known = self._labelled[concept] = predicted(concept, self.points)
        return known

    def moments(
        self, function: Callable[[Floats], ArrayLike], bounds: tuple[float, float] | None
    ) -> Moments:
        """Without ``bounds``, the range seen stands in for the true one."""
        origin = first = second = np.zeros(())
        low, high = bounds or (np.inf, -np.inf)
        start = 0
        while start < len(self.points):
            rows = slice(start, start + rows_at_once(first.size if start else None))
            points, weights = self.points[rows], self.weights[rows]
            values = np.asarray(evaluate(function, points))
            require_within(values, bounds)
            if bounds is None:
                low, high = (
                    np.minimum(low, values.min(axis=0)),
                    np.maximum(high, values.max(axis=0)),
                )
            # Centring keeps the variance accurate when the mean is far from zero.
            origin = values[0] if start == 0 else origin
            centred = values - origin
            first = first + (centred.T @ weights).T
            second = second + (np.square(centred).T @ weights).T
            start = rows.stop
        return Moments(origin + first, second - first**2, float(np.max(high - low)))

    def label_cells(self, concept: Concept, partition: Partition) -> Moments:
        """The weight of each (cell, label)."""
        x, y = self.points[:, partition.focus], self.labels(concept)
        return Moments.of_events(partition.count(x, y, self.weights, classes_of(concept)))

    def positive_cells(
        self, weights: Floats, thresholds: Floats, partitions: Sequence[Partition]
    ) -> Floats:
        """The weight that each halfspace labels 1 in each cell, the partitions side by side."""
        from scipy.sparse import csc_array

        offsets = np.cumsum([0, *(partition.size for partition in partitions)])
        cells = np.column_stack([p.locate(self.points[:, p.focus]) for p in partitions])
        cells += offsets[:-1]
        totals = np.zeros((len(weights), offsets[-1]))
        for rows in slices(len(cells), BLOCK_ROWS):
            points, block = self.points[rows], cells[rows]
            masses = np.repeat(self.weights[rows], len(partitions))
            starts = np.arange(0, block.size + 1, len(partitions))
            membership = csc_array((masses, block.ravel(), starts), (offsets[-1], len(block)))
            for chosen in slices(len(weights), max(16, BLOCK_VALUES // len(block))):
                labels = points @ weights[chosen].T
                np.greater(labels, thresholds[chosen], out=labels)
                totals[chosen] += (membership @ labels).T
        return totals

    @functools.cached_property
    def _even_steps(self) -> Floats | None:
        """The weight below each place in any order, if all weights are equal."""
        equal = self.weights.min() == self.weights.max()
        return np.linspace(0, 1, len(self.weights) + 1) if equal else None

    def quantile_edges(self, coordinate: int, cells: int) -> Floats:
        """Edges between distinct values. A value heavier than a cell gets a cell of its own."""
        column, below = self.points[:, coordinate], self._even_steps
        if below is not None:
            ordered = np.sort(column)
        else:
            order = np.argsort(column)
            ordered, below = column[order], np.append(0.0, np.cumsum(self.weights[order]))
        rises = ordered[1:] > ordered[:-1]
        if np.count_nonzero(rises) < cells:
            cuts = np.flatnonzero(rises) + 1
        else:
            # The nudge makes repeated rows and integer weights round the same way.
            found = ordered[np.searchsorted(below[1:], np.arange(1, cells) / cells - 1e-10)]
            first, after = np.searchsorted(ordered, found), np.searchsorted(ordered, found, "right")
            cuts = np.union1d(after, first[below[after] - below[first] > 1 / cells + 1e-10])
            cuts = cuts[(cuts > 0) & (cuts < len(ordered))]
        lower, upper = ordered[cuts - 1], ordered[cuts]
        middle = lower / 2 + upper / 2
        return np.where(middle > lower, middle, upper)


@functools.lru_cache(maxsize=8)
def _sobol_digits(dimension: int, size: int) -> NDArray[np.uint32]:
    from scipy.stats import qmc

    points = qmc.Sobol(dimension, bits=_SOBOL_BITS, rng=0).random_base2((size - 1).bit_length())
    return np.asarray(points * 2**_SOBOL_BITS, dtype=np.uint32)


def unit_points(dimension: int, size: int, rng: Seed) -> Floats:
    """Sobol points inside the unit cube, ``size`` rounded up to a power of two.

    A random digital shift makes each point uniform, so that sets from different seeds give
    independent, unbiased integrals.
    """
    shift = np.random.default_rng(rng).integers(2**_SOBOL_BITS, size=dimension, dtype=np.uint32)
    return np.asarray(((_sobol_digits(dimension, size) ^ shift) + 0.5) / 2**_SOBOL_BITS)
