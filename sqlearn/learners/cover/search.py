"""Search a sequence of ever finer covers for the halfspace of least loss."""

from collections.abc import Callable
from typing import TypeAlias

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.concepts import Halfspace
from oracles.distributions import Distribution
from sqlearn.geometry.labellings import clear_dichotomies

Score: TypeAlias = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""Halfspaces' weights and thresholds in; their losses and fitted flip rates out."""

MAX_ROUNDS = 60
_POOL = 8  # Unlabelled points, in units of the cover's points over epsilon.
_MAX_POOL = 2**18
_FINAL_BAND = 0.5  # In units of epsilon.
_REACH = 4  # The band's mass, in units of the last step's.


@attrs.frozen
class Best:
    halfspace: Halfspace
    noise_rate: float


def least(score: Score, weights: Floats, thresholds: Floats, holder: Best | None = None) -> Best:
    """The best so far is scored again, since a loss from other examples would not be comparable."""
    if holder is not None:
        weights = np.vstack([holder.halfspace.weights, weights])
        thresholds = np.append(holder.halfspace.threshold, thresholds)
    losses, rates = score(weights, thresholds)
    index = losses.argmin()
    return Best(Halfspace(weights[index], thresholds[index]), float(rates[index]))


def search(
    inputs: Distribution,
    score: Score,
    size: int,
    epsilon: float,
    refine: bool,
    rng: np.random.Generator,
) -> tuple[Best, bool]:
    """The best halfspace found, and whether the search settled before `MAX_ROUNDS`.

    Each cover comes from ``size`` points in a band around the best boundary so far. The band
    narrows as the steps shrink, and widens again when a long step shows that it is too early.
    """
    pool = inputs.sample(int(np.clip(_POOL * size / epsilon, 4096, _MAX_POOL)), rng=rng)
    if not refine:
        return least(score, *clear_dichotomies(pool[:size])), True
    constants = np.zeros((2, inputs.dimension)), np.array([1.0, -1.0])
    best, band, stalls = None, 1.0, 0
    # On few distinct points the band cannot narrow far, so it is tried several times.
    coarse = 4 * size / len(np.unique(pool @ rng.standard_normal(inputs.dimension)))
    narrowest = min(max(epsilon * _FINAL_BAND, coarse), 1)
    patience = 2 * inputs.dimension if coarse > epsilon * _FINAL_BAND else 1
    shrink = max(0.6, 1 - 1.5 / inputs.dimension)  # Progress is slower in more dimensions.
    for _ in range(MAX_ROUNDS):
        margins = best.halfspace.margin(pool) if best else np.zeros(len(pool))
        points = _near_boundary(pool, margins, band, size, rng)
        weights, thresholds = clear_dichotomies(points)
        sloped = weights.any(axis=1)
        if not sloped.any():
            return least(score, *constants), True
        weights, thresholds = weights[sloped], thresholds[sloped]
        if best is not None and stalls:
            weights, thresholds = _blended(best.halfspace, weights, thresholds, pool, rng)
        best = least(score, weights, thresholds, best)
        step = float(np.mean(best.halfspace.predict(pool) != (margins > 0)))
        band = float(np.clip(_REACH * step, max(band * shrink, narrowest), 1))
        stalls = stalls + 1 if band == narrowest and (patience == 1 or step == 0) else 0
        if stalls == patience:
            break
    # A constant has no boundary to refine, so it competes only at the end.
    return least(score, *constants, best), stalls == patience


def _blended(
    best: Halfspace, weights: Floats, thresholds: Floats, pool: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Move each halfspace part of the way to the best: on a lattice, none lies close to it."""
    rows = np.vstack([np.column_stack([weights, thresholds]), [*best.weights, best.threshold]])
    spread = np.std(pool[:256] @ rows[:, :-1].T, axis=0)
    rows /= np.where(spread > 0, spread, 1)[:, None]
    blends = rows[-1] + rng.random((len(weights), 1)) ** 2 * rows[:-1]
    return blends[:, :-1], blends[:, -1]


def _near_boundary(
    pool: Floats, margins: Floats, band: float, size: int, rng: np.random.Generator
) -> Floats:
    """Distinct points from the ``band`` of the pool nearest the boundary, from both its sides."""
    order, positives = np.argsort(margins), int(np.sum(margins > 0))
    reach = int(band * len(pool) / 2) + size
    while True:
        boundary = len(pool) - positives
        sides = order[max(boundary - reach, 0) : boundary], order[boundary : boundary + reach]
        drawn = np.concatenate([rng.permutation(side)[: 4 * size] for side in sides])
        points = np.unique(pool[drawn], axis=0)
        # Heavy atoms can fill a band with copies of a few points.
        if len(points) >= size or reach >= len(pool):
            return rng.permutation(points)[:size]
        reach *= 2
