"""The ends of wide intervals for flip rates, checked against the loss itself.

The counts say ever more about a rate as it rises, since the rule that goes with it grows sharper.
Across a wide interval no one normal approximation holds, and its ends fall short.
"""

import math

import attrs
import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.likelihood.objective import Solution
from sqlearn.learners.likelihood.region import CHI_SQUARED_95

_WIDE = 0.1
_SETTLED = 0.2
_MOST_STRETCH = 1.5


def stretched(ends: Floats, free: Solution, covariance: Floats | None) -> Floats:
    """``ends`` are for the mean rate and each class's. One moves out if a fit that is held there
    loses too little. ``covariance`` is that of the whitened residuals; None if independent."""
    noise, ends = free.space.noise, ends.copy()
    fitted = free.parameters[free.space.width + 1 :]
    for k, (rate, bound) in enumerate(zip(fitted, noise.bounds, strict=True)):
        rows = [0, 1, 2] if noise.size == 1 else [1 + k]
        low, high = ends[rows[0]]
        if high - low < _WIDE:
            continue
        needed = CHI_SQUARED_95 * _dispersion(free, covariance, k)
        for side, end in enumerate((low, high)):
            if 0 < end < bound:
                # The root of the chi-squared is nearly linear in the distance.
                lost = max(_held(free, k, end).misfit - free.misfit, needed / _MOST_STRETCH**2)
                stretch = max(math.sqrt(needed / lost), 1)
                ends[rows, side] = np.clip(rate + (end - rate) * stretch, 0, bound)
    return ends


def _dispersion(free: Solution, covariance: Floats | None, k: int) -> float:
    """The variance of noise parameter ``k``, over what the loss's own weights imply."""
    if covariance is None:
        return 1.0
    moved = free.jacobian @ np.linalg.inv(free.quadratic()[0])[free.space.width + 1 + k]
    return float((moved @ covariance @ moved + 1e-300) / (moved @ moved + 1e-300))


def _held(free: Solution, k: int, rate: float) -> Solution:
    """The fit with noise parameter ``k`` held at ``rate``."""
    noise, only = free.space.noise, np.arange(free.space.noise.size) == k
    known, bounds = noise.flips(rate * only), np.where(only, 0, noise.bounds)
    noise = type(noise)(known=tuple(known), bounds=tuple(bounds))
    model = attrs.evolve(free.objective.model, space=attrs.evolve(free.space, noise=noise))
    objective = attrs.evolve(
        free.objective, model=model, settled=max(_SETTLED, free.objective.settled)
    )
    at = model.predict(model.space.nearest(free.parameters))
    return objective.minimum(at, free.prior.ridge, free.prior.shape)
