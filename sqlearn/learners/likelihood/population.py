"""Sums over the rows of the inputs, cell by cell."""

import functools
from collections.abc import Sequence
from typing import Any, Protocol

import attrs
import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Floats, Ints
from oracles.interface import Partition
from sqlearn.cells.score import sigmoid

NEGLIGIBLE_SLOPE = 1e-4


class Averages(Protocol):
    """The mean of sigmoid(design @ coefficients) in each cell."""

    @property
    def masses(self) -> Floats: ...

    def risks(self, coefficients: Floats) -> Floats: ...

    def jacobian(self, coefficients: Floats) -> Floats: ...


def blocks(rows: int) -> list[slice]:
    """Few enough rows at a time for their columns to stay in cache."""
    return [slice(start, start + 2**13) for start in range(0, rows, 2**13)]


def locate(points: Floats, partitions: Sequence[Partition]) -> NDArray[np.int32]:
    """Each row's cell in each table, numbered across all the tables."""
    cells = np.empty((len(points), len(partitions)), dtype=np.int32)
    for rows in blocks(len(points)):
        columns, start = np.asfortranarray(points[rows]), 0
        for table, partition in enumerate(partitions):
            cells[rows, table] = partition.locate(columns[:, partition.focus]) + start
            start += partition.size
    return cells


@attrs.frozen(slots=False, eq=False)
class Population:
    """Weighted rows, with their columns of the model and the cells that they fall in."""

    design: Floats
    weights: Floats
    cells: NDArray[np.int32]
    size: int
    """The number of cells."""
    _latest: dict[bytes, Floats] = attrs.field(factory=dict, init=False, repr=False)

    @functools.cached_property
    def masses(self) -> Floats:
        return np.asarray(self._all_rows @ self.weights)

    def rows(self, chosen: Ints, weights: Floats) -> "Population":
        return Population(self.design[chosen], weights, self.cells[chosen], self.size)

    def means(self, values: Floats) -> Floats:
        """The mean of one value a row, in each cell; 0 in a cell with no rows."""
        return np.asarray(self._all_rows @ (self.weights * values) * self._inverse_masses)

    def averaging(self) -> Any:
        """The sparse matrix that `means` applies."""
        return (self._all_rows * self.weights * self._inverse_masses[:, None]).tocsr()

    def deviations(self, values: Floats) -> Floats:
        """Each row's value less the mean of each of its cells."""
        return values[:, None] - self.means(values).take(self.cells)

    def row_risks(self, coefficients: Floats) -> Floats:
        """The latest answer is kept, since a step of the fit asks for it several times."""
        if (key := coefficients.tobytes()) not in self._latest:
            self._latest.clear()
            self._latest[key] = sigmoid(self.design @ coefficients)
            self._latest[key].flags.writeable = False
        return self._latest[key]

    def risks(self, coefficients: Floats) -> Floats:
        return self.means(self.row_risks(coefficients))

    def jacobian(self, coefficients: Floats) -> Floats:
        risks = self.row_risks(coefficients)
        slopes = risks * (1 - risks)
        # Under a sharp rule, most rows are too far from the boundary to matter.
        near = np.flatnonzero(slopes > NEGLIGIBLE_SLOPE * (slopes @ self.weights))
        slopes *= self.weights
        if 2 * len(near) > len(slopes):
            sums = self._all_rows @ (self.design * slopes[:, None])
        else:
            weighted = self.design.take(near, axis=0) * slopes[near, None]
            sums = self._membership(self.cells.take(near, axis=0)) @ weighted
        return np.asarray(sums * self._inverse_masses[:, None])

    def correlation(self, *deviations: Floats) -> Floats:
        """Between the cells' sums of ``deviations``, which hold a value for each of ``cells``."""
        gram = np.zeros((self.size, self.size))
        for deviation in deviations:
            spread = np.zeros((len(self.cells), self.size), dtype=np.float32)
            np.put_along_axis(
                spread, self.cells, deviation * np.sqrt(self.weights)[:, None], axis=1
            )
            spread[np.abs(spread) < 1e-12] = 0  # Subnormal products are very slow.
            gram += spread.T @ spread
        scale = 1 / np.sqrt(np.maximum(np.diag(gram), 1e-20))
        gram *= scale * scale[:, None]
        np.fill_diagonal(gram, 1)
        return gram

    @functools.cached_property
    def _inverse_masses(self) -> Floats:
        return 1 / np.where(self.masses > 0, self.masses, np.inf)

    @functools.cached_property
    def _all_rows(self) -> Any:
        return self._membership(self.cells)

    def _membership(self, cells: NDArray[np.int32]) -> Any:
        from scipy.sparse import csc_array

        starts = np.arange(0, cells.size + 1, cells.shape[1], dtype=np.int32)
        return csc_array((np.ones(cells.size), cells.ravel(), starts), (self.size, len(cells)))
