"""Functions that are constant on cells, so that counts answer for them at any number of rows."""

import functools
import itertools
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, frozen_floats
from oracles.interface.answers import Answer, CellAnswer
from oracles.interface.partition import Partition


def _values(values: ArrayLike) -> Floats:
    return frozen_floats(values, "values", ndim=None)


def _levels(levels: ArrayLike | None) -> Floats | None:
    return None if levels is None else frozen_floats(levels, "levels", ndim=1)


@attrs.frozen(eq=False)
class StepFunction:
    """``values[cell, label]``, a number or an array, on the cells of one coordinate.

    With ``levels``, it is the predicates ``value > level`` instead, along one more axis. Each is
    then a union of intervals, and all of them together cost one pass over the cells.

    `Query.of_steps` asks for its mean. That is a weighted sum of (cell, label) probabilities,
    but with a tolerance of its own, far below the sum of theirs.
    """

    partition: Partition
    values: Floats = attrs.field(converter=_values)
    levels: Floats | None = attrs.field(default=None, converter=_levels)

    def __attrs_post_init__(self) -> None:
        if not (isinstance(self.partition, Partition) and len(self.partition.focus) == 1):
            raise ValueError(f"partition={self.partition!r} must be a Partition of one coordinate.")
        if self.values.ndim < 2 or len(self.values) != self.partition.size or not self.values.size:
            raise ValueError(
                f"values has shape {self.values.shape}; give it a row for each of the "
                f"{self.partition.size} cells, and a column for each label."
            )
        if self.levels is not None and not (len(self.levels) and (np.diff(self.levels) > 0).all()):
            raise ValueError(f"levels={self.levels} must be one or more numbers that increase.")

    def __call__(self, x: Floats, y: Ints) -> Any:
        self.require_classes(int(y.max(initial=0)) + 1)
        values = self.values[self.partition.locate(x), y]
        return values if self.levels is None else values[..., None] > self.levels

    def require_classes(self, classes: int) -> None:
        if self.values.shape[1] < classes:
            raise ValueError(
                f"values has shape {self.values.shape}, but the labels have {classes} classes; "
                "give a column for each."
            )

    @property
    def bounds(self) -> tuple[float, float]:
        if self.levels is not None:
            return 0.0, 1.0
        low, high = float(self.values.min()), float(self.values.max())
        return low, high if high > low else low + max(abs(low), 1)

    def with_labels(self, labels: Ints) -> "StepFunction":
        """The function that reads each label ``y`` as ``labels[y]``."""
        self.require_classes(len(labels))
        return attrs.evolve(self, values=self.values[:, labels])

    def total(self, table: Floats) -> Floats:
        """The sum over (cell, label) of ``table`` times the function."""
        self.require_classes(table.shape[1])
        return self._weighed(self._heights[:, : table.shape[1]], table)

    def second_moment(self, frequencies: Floats, inverse: Floats) -> Floats:
        """Of what one example adds to the mean, if observed label y counts ``inverse[y, k]``
        times for the true label k."""
        heights = self._heights
        # Two predicates both hold at the levels below the lesser value.
        product = np.multiply if self.levels is None else np.minimum
        first, second = np.transpose(list(itertools.product(range(len(inverse)), repeat=2)))
        weights = frequencies @ (inverse[:, first] * inverse[:, second])
        return self._weighed(product(heights[:, first], heights[:, second]), weights)

    def cell_error(self, tolerances: Floats) -> Floats:
        """How far off the mean can be, if each (cell, label) is within its own tolerance."""
        return self._weighed(np.abs(self._heights[:, : tolerances.shape[1]]), tolerances)

    @property
    def intervals(self) -> Floats:
        """How far off the mean can be, for each unit of error in every (interval, label).

        A function is its least value, whose mean is exact, plus the integral over t of the sets
        where it exceeds t. Each rise through t starts one interval of such a set.
        """
        heights = self._heights
        floor = heights.min(axis=(0, 1)) if self.levels is None else 0
        before = np.roll(heights, 1, axis=0)
        before[0] = floor
        ones = np.ones(heights.shape[:2])
        return self._weighed(np.maximum(heights, before), ones) - self._weighed(before, ones)

    def from_cells(self, cells: CellAnswer, error: Any = np.inf) -> Answer:
        """The mean, within what the cells' tolerances allow, or ``error`` where that is less."""
        return Answer(
            self.total(cells.value),
            np.minimum(self.cell_error(cells.tolerances), error),
            cells.samples,
            effective_size=cells.effective_size,
        )

    @functools.cached_property
    def _heights(self) -> Any:
        """The values, or for predicates, the number of levels that each exceeds."""
        return self.values if self.levels is None else np.searchsorted(self.levels, self.values)

    def _weighed(self, heights: Any, weights: Floats) -> Floats:
        flat, shape = heights.reshape(weights.size, -1), heights.shape[2:]
        if self.levels is None:
            return np.asarray(weights.ravel() @ flat).reshape(shape)
        bins, entries = len(self.levels) + 1, flat.shape[1]
        slots = (flat + bins * np.arange(entries)).ravel()
        histogram = np.bincount(slots, np.repeat(weights.ravel(), entries), bins * entries)
        above = np.cumsum(histogram.reshape(*shape, bins)[..., :0:-1], axis=-1, dtype=np.float64)
        return above[..., ::-1]
