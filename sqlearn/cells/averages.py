"""Sums and means over weighted points, cell by cell."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from oracles.arrays import Floats, Ints
from oracles.interface import Partition

_BLOCK = 2**13  # Few enough points at a time for their columns to stay in cache.
_WIDE, _FEW_CELLS, _DENSE_BLOCK = 256, 6, 2**11


def locate(points: Floats, partitions: Sequence[Partition]) -> NDArray[np.int32]:
    """As ``[point, partition]``, each point's cell, numbered across all the partitions."""
    cells = np.empty((len(points), len(partitions)), dtype=np.int32)
    for start in range(0, len(points), _BLOCK):
        rows = slice(start, start + _BLOCK)
        columns, first = np.asfortranarray(points[rows]), 0
        for place, partition in enumerate(partitions):
            cells[rows, place] = partition.locate(columns[:, partition.focus]) + first
            first += partition.size
    return cells


@attrs.frozen(slots=False, eq=False)
class CellAverages:
    """Weighted points, each in one cell of every partition.

    Values have a number or a row of numbers for each point. Results have the same for each cell,
    with the cells of all the partitions end to end.
    """

    weights: Floats
    cells: NDArray[np.int32]
    """As `locate` gives them."""
    size: int
    """The number of cells."""

    @classmethod
    def of(cls, points: Floats, weights: Floats, partitions: Sequence[Partition]) -> "CellAverages":
        return cls(weights, locate(points, partitions), sum(p.size for p in partitions))

    def subset(self, chosen: Ints, weights: Floats | None = None) -> "CellAverages":
        """Only these points, with their own weights unless others are given."""
        kept = self.weights[chosen] if weights is None else weights
        return CellAverages(kept, self.cells.take(chosen, axis=0), self.size)

    @functools.cached_property
    def masses(self) -> Floats:
        return self.sums(np.ones(len(self.weights)))

    def sums(self, values: NDArray[Any]) -> Floats:
        """E[value; cell]."""
        return np.asarray(self._matrix @ values)

    def scaled_sums(self, rows: Floats, scales: Floats) -> Floats:
        """E[scale * row; cell]. With hundreds of columns, it is good to about six digits."""
        points, partitions = self.cells.shape
        if rows.shape[1] < _WIDE or self.size > _FEW_CELLS * partitions:
            return self.sums(rows * scales[:, None])
        # With few cells to a partition, a dense product outruns the sparse one despite its zeros.
        totals, weights = np.zeros((self.size, rows.shape[1])), self.weights * scales
        unit = np.abs(weights).max(initial=1e-300)
        weights = np.where(np.abs(weights) > 1e-20 * unit, weights / unit, 0)  # No subnormals.
        for start in range(0, points, _DENSE_BLOCK):
            block = slice(start, start + _DENSE_BLOCK)
            weighted = (rows[block] * weights[block, None]).astype(np.float32)
            totals += self.spread(np.float32(1), block).T @ weighted
        return np.asarray(totals * unit)

    def spread(self, values: Any, points: slice = slice(None)) -> NDArray[np.float32]:
        """As ``[point, cell]``, with each ``[point, partition]`` of ``values`` in its own cell."""
        cells = self.cells[points]
        spread = np.zeros((len(cells), self.size), dtype=np.float32)
        spread.ravel()[cells + self.size * np.arange(len(cells))[:, None]] = values
        return spread

    def own_sums(self, values: Floats) -> Floats:
        """E[value; cell], where each partition has its own column of ``values``."""
        weighted = (values * self.weights[:, None]).ravel()
        return np.asarray(np.bincount(self.cells.ravel(), weighted, self.size), dtype=np.float64)

    def means(self, values: NDArray[Any], empty: float = 0.0) -> Floats:
        """E[value | cell], or ``empty`` in a cell with no mass."""
        return self.per_mass(self.sums(values), empty)

    def per_mass(self, sums: Floats, empty: float = 0.0) -> Floats:
        """Turn sums into means, as when a `subset` holds every point whose value matters."""
        vacant = self.masses <= 0
        means: Floats = (sums.T / (self.masses + vacant)).T
        means[vacant] = empty
        return means

    def averaging(self) -> Any:
        """The sparse matrix that `means` applies."""
        return (self._matrix * self.per_mass(np.ones(self.size))[:, None]).tocsr()

    def deviations(self, values: Floats) -> Floats:
        """As ``[point, partition]``, each point's value less the mean of its cell."""
        return values[:, None] - self.means(values).take(self.cells)

    @functools.cached_property
    def _matrix(self) -> Any:
        from scipy.sparse import csc_array  # Slow to import, and closed forms never need it.

        points, partitions = self.cells.shape
        index = np.int32 if self.cells.size < 2**31 else np.int64
        starts = np.arange(0, self.cells.size + 1, partitions, dtype=index)
        entries = np.repeat(self.weights, partitions)
        return csc_array((entries, self.cells.ravel(), starts), (self.size, points))
