"""The confidence interval of a share."""

import numpy as np
import scipy  # Its special functions load on first use.
from numpy.typing import ArrayLike

from oracles.arrays import Floats


def share_interval(
    successes: ArrayLike, trials: ArrayLike, confidence: float = 0.95
) -> tuple[Floats, Floats]:
    """Clopper and Pearson's."""
    hits, tail, quantile = np.asarray(successes), (1 - confidence) / 2, scipy.special.betaincinv
    misses = np.asarray(trials) - hits
    low = np.where(hits <= 0, 0, quantile(hits, misses + 1, tail))
    return low, np.where(misses <= 0, 1, quantile(hits + 1, misses, 1 - tail))
