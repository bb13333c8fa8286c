"""Closed forms for Gaussians, boxes and their mixtures, in standardised coordinates."""

import abc
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from oracles.arrays import Floats
from oracles.distributions import Box, Distribution, Gaussian, Mixture
from oracles.distributions.cube_series import cube_chow
from oracles.distributions.gaussian import normal_density
from oracles.interface import ROUNDING, Partition
from sqlearn.cells.scaling import CellMoments, Scaling

_HALF_SIDE = math.sqrt(3)  # Of a uniform interval with variance 1.
_SERIES_AIM = 1e-6


class Part(abc.ABC):
    """One component of the inputs. Under it, E[s | z_i] is monotone for every halfspace s, and
    every projection is symmetric, with kurtosis at most 3."""

    def __init__(self, share: float, inputs: Distribution, scaling: Scaling) -> None:
        self.share, self.inputs, self.scaling = share, inputs, scaling
        columns, scale = scaling.columns, scaling.scale
        self.mean = (inputs.mean[columns] - scaling.mean) / scale
        self.covariance = inputs.covariance[np.ix_(columns, columns)] / scale / scale[:, None]
        self.deviations = np.sqrt(self.covariance.diagonal())

    @abc.abstractmethod
    def chow(self, weights: Floats) -> tuple[Floats, float]:
        """E[h z], and a bound on each entry's error."""

    @staticmethod
    @abc.abstractmethod
    def interval(lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """Pr(low < t < high) and E[t; low < t < high], for a coordinate scaled to variance 1."""

    @staticmethod
    @abc.abstractmethod
    def edges(cells: int) -> Floats:
        """For that coordinate. Widths go as one over the root of the density, which gives every
        cell the same first absolute moment about its mean."""

    @staticmethod
    @abc.abstractmethod
    def peak(distances: Floats) -> Any:
        """The most density that a projection of variance 1 has, at least this far from its mean."""

    def cells(self, lows: Floats, highs: Floats, owner: Any) -> tuple[Floats, Floats]:
        """Pr(cell) and E[z_i; cell], where ``owner`` is each cell's coordinate."""
        mean, deviation = self.mean[owner], self.deviations[owner]
        unit = np.where(deviation > 0, deviation, 1)
        masses, moments = self.interval((lows - mean) / unit, (highs - mean) / unit)
        masses = np.where(deviation > 0, masses, (lows <= mean) & (mean < highs))
        return masses, mean * masses + deviation * moments


class GaussianPart(Part):
    def chow(self, weights: Floats) -> tuple[Floats, float]:
        scaling = self.scaling
        raw = self.inputs.chow(scaling.halfspace(weights)).value
        moments = (raw[scaling.columns] - raw[-1] * scaling.mean) / scaling.scale
        return np.append(moments, raw[-1]), ROUNDING

    @staticmethod
    def interval(lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        masses = np.where(lows > 0, ndtr(-lows) - ndtr(-highs), ndtr(highs) - ndtr(lows))
        return masses, normal_density(lows) - normal_density(highs)

    @staticmethod
    def edges(cells: int) -> Floats:
        return np.asarray(math.sqrt(2) * ndtri(np.arange(1, cells) / cells))

    @staticmethod
    def peak(distances: Floats) -> Any:
        return normal_density(distances)


class BoxPart(Part):
    def chow(self, weights: Floats) -> tuple[Floats, float]:
        halves = _HALF_SIDE * self.deviations
        unit = cube_chow(weights[:-1] * halves, weights[:-1] @ self.mean + weights[-1], _SERIES_AIM)
        chow = np.append(halves * unit.value[:-1] + self.mean * unit.value[-1], unit.value[-1])
        return chow, unit.tolerance * float((halves + np.abs(self.mean)).max(initial=1))

    @staticmethod
    def interval(lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        lows, highs = np.clip([lows, highs], -_HALF_SIDE, _HALF_SIDE)
        masses = (highs - lows) / (2 * _HALF_SIDE)
        return masses, masses * (lows + highs) / 2

    @staticmethod
    def edges(cells: int) -> Floats:
        return _HALF_SIDE * (2 * np.arange(1.0, cells) / cells - 1)

    @staticmethod
    def peak(distances: Floats) -> Any:
        """Ball's theorem: no slice of the unit cube has area above the root of 2."""
        return 1 / math.sqrt(6)


def parts_of(scaling: Scaling) -> list[Part]:
    """Empty unless every component is a Gaussian or a box."""

    def flattened(share: float, inputs: Distribution) -> list[tuple[float, Distribution]]:
        if not isinstance(inputs, Mixture):
            return [(share, inputs)]
        pairs = zip(inputs.weights, inputs.components, strict=True)
        return [leaf for weight, each in pairs for leaf in flattened(share * weight, each)]

    leaves = flattened(1.0, scaling.inputs)
    if not all(isinstance(inputs, Gaussian | Box) for _, inputs in leaves):
        return []
    return [
        (BoxPart if isinstance(inputs, Box) else GaussianPart)(share, inputs, scaling)
        for share, inputs in leaves
    ]


def spread_edges(parts: Sequence[Part], coordinate: int, cells: int) -> Floats:
    """Edges for one of the inputs' own coordinates: this many cells for each part."""
    rows = [np.empty(0)]
    for part in parts:
        if deviation := math.sqrt(part.inputs.covariance[coordinate, coordinate]):
            rows.append(part.inputs.mean[coordinate] + deviation * part.edges(cells))
    return np.unique(np.concatenate(rows))


class FormulaMoments(CellMoments):
    """Closed forms, so that a cut costs no pass over points."""

    def __init__(self, parts: Sequence[Part], partitions: Sequence[Partition]) -> None:
        super().__init__(parts[0].scaling, partitions)
        self.parts, self.shares = parts, np.array([part.share for part in parts])
        self._cells = [part.cells(self.lows, self.highs, self.owner) for part in parts]
        self.cell_masses, moments = np.tensordot(self.shares, self._cells, axes=1)
        self.cell_means = self._means(moments)

    def chow(self, weights: Floats) -> Floats:
        return self.bounded_chow(weights)[0]

    def bounded_chow(self, weights: Floats) -> tuple[Floats, float]:
        """With a bound on each entry's error."""
        chows, errors = zip(*(part.chow(weights) for part in self.parts), strict=True)
        return self.shares @ chows, float(self.shares @ errors)

    def positive_cells(self, weights: Floats) -> Floats:
        halfspace = self.scaling.halfspace(weights)
        cells = self.scaling.inputs.positive_cells(
            halfspace.weights[None], np.array([halfspace.threshold]), self.partitions
        )
        return np.asarray(cells.value[0])

    @functools.cached_property
    def coarsening(self) -> Floats:
        """The most that E[s z] moves when each z_i becomes its cell's mean, for any halfspace s.

        Under one part, E[s | z_i] is monotone within [-1, 1], so it is an average of the steps
        +-sign(z_i - t). With G(t) = E[z_i - its cell's mean; z_i < t], a step moves the moment by
        G(inf) - 2 G(t). G turns only at the edges and at the cells' means.
        """
        total, means = np.zeros(len(self.partitions) + 1), self.cell_means
        starts = np.flatnonzero(np.diff(self.owner, prepend=-1))
        for part, (masses, moments) in zip(self.parts, self._cells, strict=True):
            gaps = moments - means * masses
            at_lows = np.cumsum(gaps) - gaps
            at_lows -= at_lows[starts][self.owner]
            masses_below, moments_below = part.cells(self.lows, means, self.owner)
            turns = np.array([at_lows, at_lows + moments_below - means * masses_below])
            moves = np.abs(self.by_coordinate(gaps)[self.owner] - 2 * turns).max(axis=0)
            total[:-1] += part.share * np.maximum.reduceat(moves, starts)
        return total
