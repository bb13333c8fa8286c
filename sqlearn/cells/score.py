"""A fitted risk score: log odds as a sum of one effect for each feature."""

from typing import Literal, TypeAlias

import attrs
import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints
from oracles.concepts import Halfspace
from sqlearn.cells.ranks import mid_ranks

Kind: TypeAlias = Literal["linear", "categorical", "banded", "smooth"]
EffectStatus: TypeAlias = Literal["fitted", "unobserved", "constant", "matched"]
NORMAL_95 = 1.959963984540054
"""A normal estimate's 95% interval reaches this many standard errors to each side."""
_FARTHEST = 600.0  # In log odds; exp overflows not far beyond it.


@attrs.frozen
class Estimate:
    """A value and its 95% interval. A value that was fixed, not estimated, has no interval.

    An end that the data do not bound is infinite.
    """

    value: float
    low: float | None = None
    high: float | None = None


@attrs.frozen
class Effect:
    """What one feature adds to the log odds, in the feature's own units."""

    kind: Kind
    weights: tuple[Estimate, ...]
    """One slope if linear. Otherwise one for each level, band or knot, with 0 at the baseline."""
    edges: tuple[float, ...] = ()
    """Where one level or band ends and the next begins. Bands are [low, high).

    For a smooth effect they are its knots. It is straight between them, and keeps its outer slopes
    as far as its ``limits``."""
    baseline: int | None = None
    status: EffectStatus = "fitted"
    """Unless "fitted", the data say nothing about this feature and its weights are 0."""
    limits: tuple[float, float] | None = None
    """The range of the inputs, beyond which a smooth effect is level. Its outer slopes rest on few
    rows, and may even have the wrong sign."""

    def log_odds(self, values: Floats) -> Floats:
        """The term for each value; NaN where the value is NaN."""
        weights = np.array([weight.value for weight in self.weights])
        if self.kind == "linear":
            return values * float(weights[0])
        if self.kind == "smooth":
            knots, values = np.array(self.edges), np.clip(values, *self.limits or (None, None))
            spans = np.searchsorted(knots[1:-1], values)
            slopes = np.diff(weights) / np.diff(knots)
            return np.asarray(weights[spans] + slopes[spans] * (values - knots[spans]))
        steps = weights[np.searchsorted(self.edges, values, side="right")]
        return np.where(np.isnan(values), np.nan, steps)


@attrs.frozen
class RiskScore:
    """The log odds of the true label, before any flip. As a concept: 1 where they are positive."""

    intercept: float
    effects: tuple[Effect, ...]
    """One for each coordinate, in order."""

    def log_odds(self, x: ArrayLike) -> Floats:
        rows = np.asarray(x, dtype=np.float64)
        if rows.shape[-1:] != (len(self.effects),) or np.isnan(rows).any():
            raise ValueError(
                f"x has shape {rows.shape} and {np.isnan(rows).sum()} NaN, but this score needs "
                f"complete rows of {len(self.effects)} values."
            )
        total = np.full(rows.shape[:-1], self.intercept)
        for coordinate, effect in enumerate(self.effects):
            total += effect.log_odds(rows[..., coordinate])
        return total

    def predict(self, x: ArrayLike) -> Ints:
        return (self.log_odds(x) > 0).astype(np.int64)

    def simplest(self) -> "Halfspace | RiskScore":
        """The same rule as a halfspace, if every effect is linear."""
        if any(effect.kind != "linear" for effect in self.effects):
            return self
        return Halfspace([effect.weights[0].value for effect in self.effects], -self.intercept)


def sigmoid(log_odds: Floats) -> Floats:
    """Several times faster than SciPy's ``expit``, and plain enough to run on symbolic arrays."""
    chances: Floats = 1 / (1 + np.exp(-np.clip(log_odds, -_FARTHEST, _FARTHEST)))
    return chances


def implied_auc(risks: Floats, weights: Floats) -> float:
    """Pr(a positive outranks a negative), if rows are positive at their risks. Ties count half."""
    order = np.argsort(risks)
    ranked, masses = risks[order], weights[order]
    ties = np.flatnonzero(np.append(True, ranked[1:] > ranked[:-1]))
    positives = np.add.reduceat(masses * ranked, ties)
    negatives = np.add.reduceat(masses * (1 - ranked), ties)
    pairs = positives.sum() * negatives.sum()
    return float(positives @ mid_ranks(negatives) / pairs) if pairs else 0.5
