"""The columns through which each feature enters a risk score, and the way back to its units."""

import abc
import functools
import itertools
from collections.abc import Sequence
from typing import ClassVar

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.distributions import Nodes
from sqlearn.cells.layout import MAX_WEIGHTS
from sqlearn.cells.score import Effect, EffectStatus, Estimate, Kind, RiskScore

TAIL = 0.005
"""The share at each end that is clipped before measuring spread, so that outliers do not set it."""
LEAST_VARIANCE = 1e-4
"""Of a column, so that a level too rare for a sample has no room for an unlimited weight."""
_FARTHEST = 1e6  # Spreads. Further out, a row's label is certain and its square may overflow.
_BLOCK = 2**13  # Few enough rows at a time for their columns to stay in cache.
_LARGEST = float(np.finfo(np.float64).max)
_ZERO = Estimate(0.0)


@attrs.frozen(eq=False)
class Basis(abc.ABC):
    """One feature's columns, centred on the inputs."""

    centres: Floats
    """The mean of each column before centring."""
    status: EffectStatus = "fitted"
    scale: float = 1.0
    """What the columns are divided by."""

    smooth: ClassVar[bool] = True
    """Whether neighbouring cells have nearly the same columns."""

    @property
    def width(self) -> int:
        return len(self.centres) if self.status in ("fitted", "matched") else 0

    @property
    def discrete(self) -> bool:
        """Whether one weight can grow without moving the rows at the feature's other values."""
        return not self.smooth

    @property
    def roughness(self) -> Floats:
        """The penalty on each column's squared coefficient, up to a factor that the data choose."""
        return np.zeros(self.width)

    @abc.abstractmethod
    def columns(self, values: Floats) -> Floats:
        """In plain array arithmetic, which a database can turn into SQL."""

    @abc.abstractmethod
    def effect(self, weights: Sequence[Estimate]) -> Effect:
        """From an estimate of each of the `contrasts`, over ``scale``."""

    def contrasts(self) -> Floats:
        """A row for each reported weight, which combines the columns' coefficients."""
        return np.eye(self.width)

    def trimmed(self, values: Floats) -> Floats:
        """With any outliers drawn in."""
        return values


@attrs.frozen(eq=False, kw_only=True)
class LinearBasis(Basis):
    bulk: tuple[float, float] = (-np.inf, np.inf)
    two_valued: bool = False

    @classmethod
    def of(cls, values: Floats, weights: Floats, tail: float = TAIL) -> "LinearBasis":
        # Sorting values is several times faster than ranking them.
        order = None if weights.min() == weights.max() else np.argsort(values)
        ranked = weights if order is None else weights[order]
        # The nudge makes repeated rows and integer weights round the same way.
        ends = np.searchsorted(np.cumsum(ranked)[:-1], np.array([tail, 1 - tail]) - 1e-11)
        low, high = np.sort(values)[ends] if order is None else values[order[ends]]
        if (span := high - low) <= 1e-14 * max(abs(low), abs(high)):
            return cls(np.zeros(1), "constant")
        unit = (np.clip(values, low, high) - low) / span  # Squares neither overflow nor vanish.
        mean = unit @ weights
        scale, centres = np.sqrt((unit - mean) ** 2 @ weights) * span, np.array([low + mean * span])
        return cls(centres, scale=scale, bulk=(low, high), two_valued=not (unit * (1 - unit)).any())

    @property
    def discrete(self) -> bool:
        return self.two_valued

    def columns(self, values: Floats) -> Floats:
        return self.side_by_side([self], values[:, None])

    @staticmethod
    def side_by_side(bases: Sequence["LinearBasis"], x: Floats) -> Floats:
        """The column of each basis, from the same column of ``x``."""
        centres, scales = np.array([(basis.centres[0], basis.scale) for basis in bases]).T
        columns: Floats = np.clip(x - centres, -_FARTHEST * scales, _FARTHEST * scales)
        columns /= scales
        return columns

    def effect(self, weights: Sequence[Estimate]) -> Effect:
        return Effect("linear", tuple(weights) or (_ZERO,), status=self.status)

    def trimmed(self, values: Floats) -> Floats:
        return np.clip(values, *self.bulk)


@attrs.frozen(eq=False, kw_only=True)
class LevelBasis(Basis):
    """A column for every level, so that a prior favours no baseline."""

    edges: Floats

    smooth: ClassVar[bool] = False
    kind: ClassVar[Kind] = "categorical"

    @classmethod
    def of(cls, values: Floats, weights: Floats, edges: Floats) -> "LevelBasis":
        levels = np.searchsorted(edges, values, side="right")
        shares = np.bincount(levels, weights, minlength=len(edges) + 1).astype(np.float64)
        return cls(shares, "fitted" if np.count_nonzero(shares) > 1 else "constant", edges=edges)

    @property
    def baseline(self) -> int:
        """The first level that the inputs reach."""
        return int(np.argmax(self.centres > 0))

    def columns(self, values: Floats) -> Floats:
        lows, highs = np.append(-_LARGEST, self.edges), np.append(self.edges, _LARGEST)
        columns: Floats = (values[:, None] >= lows) * (values[:, None] < highs) - self.centres
        return columns

    def contrasts(self) -> Floats:
        return np.asarray(np.eye(self.width) - (np.arange(self.width) == self.baseline))

    def effect(self, weights: Sequence[Estimate]) -> Effect:
        listed = [_ZERO] * len(self.centres)
        if self.status == "fitted":
            for level in np.flatnonzero(self.centres)[1:]:
                listed[level] = weights[level]
            for level in np.flatnonzero(self.centres == 0):
                listed[level] = Estimate(listed[self._stand_in(int(level))].value)
        edges = tuple(self.edges.tolist())
        return Effect(self.kind, tuple(listed), edges, self.baseline, self.status)

    def _stand_in(self, level: int) -> int:
        """Whose weight a level takes if the inputs never reach it."""
        return self.baseline


class BandBasis(LevelBasis):
    kind: ClassVar[Kind] = "banded"

    def _stand_in(self, level: int) -> int:
        reached = np.flatnonzero(self.centres)
        return int(reached[np.abs(reached - level).argmin()])


class StratumBasis(LevelBasis):
    """For a number on which controls were matched: an intercept for each stratum, and no slope."""

    def effect(self, weights: Sequence[Estimate]) -> Effect:
        return Effect("linear", (_ZERO,), status="matched")


@attrs.frozen(slots=False, eq=False)
class Design:
    """A basis for each coordinate. Coefficients are for their columns, then the intercept."""

    bases: tuple[Basis, ...]

    def __attrs_post_init__(self) -> None:
        if self.width > MAX_WEIGHTS:
            raise ValueError(
                f"These features need {self.width:,} weights, and the limit is {MAX_WEIGHTS:,}. "
                "Merge rare levels, or leave out some features."
            )

    @functools.cached_property
    def parts(self) -> list[tuple[Basis, slice]]:
        """Each basis, with the place of its columns."""
        ends = itertools.accumulate((basis.width for basis in self.bases), initial=0)
        places = itertools.starmap(slice, itertools.pairwise(ends))
        return list(zip(self.bases, places, strict=True))

    @property
    def width(self) -> int:
        return int(self.parts[-1][1].stop)

    @functools.cached_property
    def curves(self) -> tuple[Floats, ...]:
        """For each basis with a penalty, its `roughness` among zeros for the other columns."""
        return tuple(
            np.pad(basis.roughness, (part.start, self.width - part.stop))
            for basis, part in self.parts
            if basis.roughness.any()
        )

    def matrix(self, points: Floats) -> Floats:
        """The columns, then a column of ones."""
        matrix = np.empty((len(points), self.width + 1))
        for start in range(0, len(points), _BLOCK):
            by_feature = np.ascontiguousarray(points[start : start + _BLOCK].T)
            block = np.ones((by_feature.shape[1], self.width + 1), order="F")
            for values, (basis, part) in zip(by_feature, self.parts, strict=True):
                if basis.width:
                    block[:, part] = basis.columns(values)
            matrix[start : start + _BLOCK] = block
        return matrix

    def covariance(self, sample: Nodes) -> Floats:
        """Of the columns, without their outliers."""
        trimmed = [b.trimmed(x) for b, x in zip(self.bases, sample.points.T, strict=True)]
        columns = self.matrix(np.array(trimmed).T)[:, :-1]
        columns = (columns - sample.weights @ columns) * np.sqrt(sample.weights)[:, None]
        return np.asarray(columns.T @ columns + LEAST_VARIANCE * np.eye(self.width))

    def contrasts(self) -> Floats:
        """Every basis's, as rows that combine all the coefficients."""
        contrasts = np.zeros((self.width, self.width + 1))
        for basis, part in self.parts:
            contrasts[part, part] = basis.contrasts()
        return contrasts

    def score(self, intercept: float, weights: Floats) -> RiskScore:
        """In the features' own units. ``weights`` holds each contrast's value, low and high."""
        effects = []
        for basis, part in self.parts:
            own = weights[part] / basis.scale
            effects.append(basis.effect([Estimate(*row) for row in own.tolist()]))
            if basis.status == "fitted":
                intercept -= float(own[:, 0] @ basis.centres)
        return RiskScore(float(intercept), tuple(effects))
