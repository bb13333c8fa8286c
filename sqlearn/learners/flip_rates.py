"""Which flip rates a learner must allow for, and whether any of them explains the answers."""

import numpy as np

from oracles.arrays import Bools, Floats
from oracles.interface import Clean, Oracle, UniformUpTo

ANY_RATE = 0.45
"""Rates are fitted up to this where the oracle promises nothing about its noise."""


def noise_bound(oracle: Oracle) -> float:
    if isinstance(oracle.noise, UniformUpTo):
        return oracle.noise.bound
    return 0.0 if isinstance(oracle.noise, Clean) else ANY_RATE


def some_rate_explains(gaps: Floats, pulls: Floats, slack: Floats | float, bound: float) -> Bools:
    """For each row, whether one rate up to ``bound`` has all ``|gaps - rate * pulls| <= slack``."""
    pulls = np.where(np.abs(pulls) < 1e-100, 1e-100, pulls)
    # Each entry confines the rate to an interval.
    least, most = np.sort([(gaps - slack) / pulls, (gaps + slack) / pulls], axis=0)
    return np.asarray(np.maximum(least.max(axis=1), 0) <= np.minimum(most.min(axis=1), bound))
