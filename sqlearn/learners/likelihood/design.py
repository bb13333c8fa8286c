"""The model's columns: each feature centred and scaled, or split into levels or bands."""

import functools
import itertools
from collections.abc import Collection, Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.distributions import Nodes
from sqlearn.cells.layout import MAX_WEIGHTS
from sqlearn.cells.score import EffectStatus, Kind
from sqlearn.learners.likelihood.population import blocks

TAIL = 0.005
"""The share at each end that is clipped before measuring spread, so that outliers do not set it."""
_FARTHEST = 1e6  # Spreads. Further out, a row's label is certain and its square may overflow.


@attrs.frozen(eq=False)
class Feature:
    """One feature's columns. Every level has one, so that no baseline is favoured."""

    kind: Kind
    status: EffectStatus
    centres: Floats
    """The mean of each column before centring: for a level or band, its share."""
    scale: float = 1.0
    edges: Floats = attrs.field(factory=lambda: np.empty(0))
    bulk: tuple[float, float] = (-np.inf, np.inf)
    two_valued: bool = False

    @property
    def width(self) -> int:
        return len(self.centres) if self.status in ("fitted", "matched") else 0

    @property
    def is_slope(self) -> bool:
        """A matched feature has a weight for each stratum, whatever its kind."""
        return self.kind == "linear" and self.status != "matched"

    @property
    def baseline(self) -> int | None:
        """The first level or band that the reference reaches."""
        return None if self.kind == "linear" else int(np.argmax(self.centres > 0))

    def columns(self, values: Floats) -> Floats:
        if self.is_slope:
            reach = _FARTHEST * self.scale
            return np.clip(values[:, None] - self.centres, -reach, reach) / self.scale
        steps = np.searchsorted(self.edges, values, side="right")
        return np.asarray((steps[:, None] == np.arange(self.width)) - self.centres)


@attrs.frozen(slots=False, eq=False)
class Design:
    features: tuple[Feature, ...]

    @functools.cached_property
    def slices(self) -> list[slice]:
        ends = itertools.accumulate((feature.width for feature in self.features), initial=0)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    @property
    def width(self) -> int:
        return int(self.slices[-1].stop)

    def matrix(self, points: Floats) -> Floats:
        """The columns, then a column of ones."""
        matrix = np.empty((len(points), self.width + 1))
        for rows in blocks(len(points)):
            by_feature = np.ascontiguousarray(points[rows].T)
            block = np.ones((by_feature.shape[1], self.width + 1), order="F")
            for values, feature, part in zip(by_feature, self.features, self.slices, strict=True):
                if feature.width:
                    block[:, part] = feature.columns(values)
            matrix[rows] = block
        return matrix

    def covariance(self, sample: Nodes) -> Floats:
        """Of the columns, without their outliers."""
        lows, highs = np.transpose([feature.bulk for feature in self.features])
        columns = self.matrix(np.clip(sample.points, lows, highs))[:, :-1]
        columns = (columns - sample.weights @ columns) * np.sqrt(sample.weights)[:, None]
        # A level too rare for the sample must not have room for an unlimited weight.
        return np.asarray(columns.T @ columns + 1e-4 * np.eye(self.width))


def build_design(
    nodes: Nodes,
    sample: Nodes,
    kinds: Sequence[Kind],
    edges: dict[int, Floats],
    observed: Collection[int],
    matched: Collection[int],
) -> Design:
    """``sample`` is a thinned copy of ``nodes``; ``edges`` divide the features that have steps."""
    features = []
    for c, kind in enumerate(kinds):
        if c in edges:
            feature = _stepped(nodes.points[:, c], nodes.weights, kind, edges[c])
        else:
            feature = _linear(sample.points[:, c], sample.weights, TAIL)
            if feature.status == "constant":
                feature = _linear(nodes.points[:, c], nodes.weights, 0)
        if c in matched or c not in observed:
            feature = attrs.evolve(feature, status="matched" if c in matched else "unobserved")
        features.append(feature)
    design = Design(tuple(features))
    if design.width > MAX_WEIGHTS:
        raise ValueError(
            f"These features need {design.width:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Merge rare levels, or leave out some features."
        )
    return design


def _stepped(values: Floats, weights: Floats, kind: Kind, edges: Floats) -> Feature:
    steps = np.searchsorted(edges, values, side="right")
    shares = np.bincount(steps, weights, minlength=len(edges) + 1).astype(np.float64)
    status: EffectStatus = "fitted" if np.count_nonzero(shares) > 1 else "constant"
    return Feature(kind, status, shares, edges=edges)


def _linear(values: Floats, weights: Floats, tail: float) -> Feature:
    order = np.argsort(values)
    # The nudge makes repeated rows and integer weights round the same way.
    ends = np.searchsorted(np.cumsum(weights[order])[:-1], np.array([tail, 1 - tail]) - 1e-11)
    low, high = values[order[ends]]
    if high - low <= 1e-14 * max(abs(low), abs(high)):
        return Feature("linear", "constant", np.zeros(1))
    unit = (np.clip(values, low, high) - low) / (high - low)  # Squares neither overflow nor vanish.
    mean = unit @ weights
    scale = np.sqrt((unit - mean) ** 2 @ weights) * (high - low)
    centres, two_valued = np.array([low + mean * (high - low)]), not (unit % 1).any()
    return Feature("linear", "fitted", centres, scale, bulk=(low, high), two_valued=two_valued)
