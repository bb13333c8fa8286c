"""The known side of the problem: what any halfspace's Chow vector and cells would be."""

import abc
import math
from collections.abc import Sequence

import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Halfspace
from oracles.distributions import Distribution, Nodes
from oracles.interface import Partition
from sqlearn.cells.averages import CellAverages

FLAT = 1e-14
"""A direction with less than this share of the largest variance has only rounding."""


class Scaling:
    """Standardised coordinates z = ((x - mean) / scale, 1) of the visible columns of x."""

    def __init__(self, inputs: Distribution, columns: Sequence[int]) -> None:
        self.inputs, self.columns = inputs, list(columns)
        self.mean = inputs.mean[self.columns]
        covariance = inputs.covariance[np.ix_(self.columns, self.columns)]
        deviation = np.sqrt(covariance.diagonal())
        # A constant's variance may be the rounding of its mean.
        self.scale = np.where(deviation > 1e-13 * np.abs(self.mean), deviation, np.inf)
        self.correlation = covariance / self.scale / self.scale[:, None]
        variances, axes = np.linalg.eigh(self.correlation)
        varying = variances > FLAT * variances[-1]
        self.variances = variances[varying]
        self.whitening = np.zeros((len(variances) + 1, len(self.variances) + 1))
        """``z @ whitening`` has the identity as its second moment, and still ends in 1."""
        self.whitening[:-1, :-1] = axes[:, varying] / np.sqrt(self.variances)
        self.whitening[-1, -1] = 1

    @property
    def amplification(self) -> float:
        """How much whitening can magnify an error that every coordinate may have."""
        return self.longest(np.ones(len(self.whitening)))

    def longest(self, errors: Floats) -> float:
        """A bound on the whitened length of a vector whose entries are within ``errors``."""
        by_norm = np.linalg.norm(errors) / np.sqrt(self.variances.min(initial=1))
        return float(min(by_norm, errors @ np.linalg.norm(self.whitening, axis=1)))

    def standardise(self, x: Floats) -> Floats:
        return np.column_stack([(x[:, self.columns] - self.mean) / self.scale, np.ones(len(x))])

    def halfspace(self, weights: Floats) -> Halfspace:
        """The halfspace of x on which ``weights @ z > 0``."""
        full = np.zeros(self.inputs.dimension)
        full[self.columns] = weights[:-1] / self.scale
        return Halfspace(full, full @ self.inputs.mean - weights[-1])


class CellMoments(abc.ABC):
    """Sums over the standardised inputs. Cells of all the partitions lie side by side."""

    cell_masses: Floats
    cell_means: Floats
    """The mean of z_i in each cell of coordinate i."""
    sample_size = math.inf
    """Independent points that would give sums as accurate as these."""

    def __init__(self, scaling: Scaling, partitions: Sequence[Partition]) -> None:
        self.scaling, self.partitions = scaling, partitions
        self.owner = np.repeat(np.arange(len(partitions)), [p.size for p in partitions])
        ends = [
            np.concatenate([[-np.inf], (p.edges[0] - mean) / scale, [np.inf]])
            for p, mean, scale in zip(partitions, scaling.mean, scaling.scale, strict=True)
        ]
        self.lows = np.concatenate([row[:-1] for row in ends])
        self.highs = np.concatenate([row[1:] for row in ends])

    @abc.abstractmethod
    def chow(self, weights: Floats) -> Floats:
        """E[h z], for h = +1 where ``weights @ z > 0`` and -1 elsewhere."""

    @abc.abstractmethod
    def positive_cells(self, weights: Floats) -> Floats:
        """Pr(h = +1, cell)."""

    def by_coordinate(self, cells: Floats) -> Floats:
        return np.bincount(self.owner, cells).astype(np.float64)

    def _means(self, moments: Floats) -> Floats:
        means = np.clip(moments / np.maximum(self.cell_masses, 1e-300), self.lows, self.highs)
        return np.where(np.isinf(self.scaling.scale)[self.owner], 0, means)


class NodeMoments(CellMoments):
    """Sums over weighted points: a finite support, a reference table or a Sobol set."""

    def __init__(self, scaling: Scaling, partitions: Sequence[Partition], nodes: Nodes) -> None:
        super().__init__(scaling, partitions)
        self._masses = nodes.weights
        listed = scaling.inputs.support is not None
        self.sample_size = scaling.inputs.effective_size if listed else len(nodes.points)
        self._columns = np.ascontiguousarray(scaling.standardise(nodes.points).T)
        self._averages = CellAverages.of(nodes.points, nodes.weights, partitions)
        self.cell_masses = self._averages.masses
        self.cell_means = self._means(self._averages.own_sums(self._columns[:-1].T))

    def chow(self, weights: Floats) -> Floats:
        signs = 2.0 * (weights @ self._columns > 0) - 1
        return self._columns @ (signs * self._masses)

    def positive_cells(self, weights: Floats) -> Floats:
        return self._averages.sums(weights @ self._columns > 0)
