"""A curved effect: a spline that is straight between knots, with a penalty on its bends."""

from collections.abc import Sequence

import attrs
import numpy as np
from scipy.special import ndtr

from oracles.arrays import Floats
from oracles.distributions import Nodes
from sqlearn.cells.bases import Basis
from sqlearn.cells.score import Effect, Estimate

KNOT_SHARES = ndtr(np.linspace(-2.5, 2.5, 13))
"""The share of the inputs below each knot. For a normal feature they are evenly spaced."""


def spline_knots(nodes: Nodes, coordinate: int) -> Floats:
    """Round figures near the feature's quantiles; fewer where it has few values."""
    # The nudge makes repeated rows and integer weights round the same way.
    values, shares = nodes.points[:, coordinate], KNOT_SHARES - 1e-10
    knots = np.unique(np.quantile(values, shares, weights=nodes.weights, method="inverted_cdf"))
    if len(knots) < 3:
        return knots
    gaps = np.minimum(np.diff(knots, prepend=-np.inf), np.diff(knots, append=np.inf))
    digits = np.ceil(-np.log10(gaps / 4)).astype(int).tolist()
    return np.array([round(k, d) + 0.0 for k, d in zip(knots.tolist(), digits, strict=True)])


@attrs.frozen(eq=False, kw_only=True)
class SplineBasis(Basis):
    """The first column is the feature itself. The others are ever finer bends, uncorrelated with
    it and with one another (Demmler and Reinsch's basis), so that the penalty is diagonal.

    The penalty is on each change of slope, times the spacing of the knots there. It is 0 for a
    straight line, and lets a skewed feature bend as readily where its values crowd as in its tail.
    """

    knots: Floats
    limits: tuple[float, float]
    baseline: int
    """The knot nearest the median. Contrasts are the heights of the others above it."""
    rises: Floats
    """How much each column rises between each two knots."""
    means: Floats
    """Of the columns, before they are centred."""
    penalties: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats, knots: Floats) -> "SplineBasis":
        """There must be at least three ``knots``."""
        from scipy.linalg import eigh

        spacings, ramps = np.diff(knots), _ramps(values, knots, (knots[0], knots[-1]))
        shares = weights @ ramps
        covariance = ((ramps - shares).T * weights) @ (ramps - shares) + 1e-6 * np.eye(len(shares))
        bends = np.diff(np.diag(1 / spacings), axis=0)
        bends *= (2 / (1 / spacings[1:] + 1 / spacings[:-1]))[:, None]
        penalties, rises = eigh(bends.T @ bends, covariance)
        rises *= np.where(rises[-1] < 0, -1, 1)
        baseline = int(np.abs(weights @ np.sign(values[:, None] - knots)).argmin())
        means = shares @ rises
        # The heights that give every column a mean of 0 are these centres.
        heights = _heights(rises, baseline)
        centres = np.linalg.solve(heights.T, means - rises[:baseline].sum(axis=0))
        return cls(
            centres,
            knots=knots,
            limits=(float(min(values.min(), knots[0])), float(max(values.max(), knots[-1]))),
            baseline=baseline,
            rises=rises,
            means=means,
            penalties=np.append(0, penalties[1:] / max(penalties[1], 1e-12 * penalties[-1])),
        )

    @property
    def roughness(self) -> Floats:
        return self.penalties[: self.width]

    def columns(self, values: Floats) -> Floats:
        return _ramps(values, self.knots, self.limits) @ self.rises - self.means

    def contrasts(self) -> Floats:
        return _heights(self.rises, self.baseline)[: self.width, : self.width]

    def effect(self, weights: Sequence[Estimate]) -> Effect:
        if self.status != "fitted":
            return Effect("linear", (Estimate(0.0),), status=self.status)
        # The band comes from a lighter penalty than the curve, and is stretched to hold it.
        heights = [
            Estimate(w.value, min(w.low or 0, w.value), max(w.high or 0, w.value)) for w in weights
        ]
        heights.insert(self.baseline, Estimate(0.0))
        knots = tuple(self.knots.tolist())
        return Effect("smooth", tuple(heights), knots, self.baseline, limits=self.limits)

    def trimmed(self, values: Floats) -> Floats:
        return np.clip(values, self.knots[0], self.knots[-1])


def _ramps(values: Floats, knots: Floats, limits: tuple[float, float]) -> Floats:
    """How far each value is through each span between knots. The outer two go on to ``limits``."""
    ends = np.r_[limits[0], knots[1:-1], limits[1]]
    ramps: Floats = (np.clip(values[:, None], ends[:-1], ends[1:]) - knots[:-1]) / np.diff(knots)
    return ramps


def _heights(rises: Floats, baseline: int) -> Floats:
    heights = np.cumsum(np.pad(rises, ((1, 0), (0, 0))), axis=0)
    return np.asarray(np.delete(heights - heights[baseline], baseline, axis=0))
