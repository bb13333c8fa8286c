"""Where each of some ordered cells lies in their distribution."""

import numpy as np
import scipy  # Its special functions load on first use.

from oracles.arrays import Floats


def mid_ranks(masses: Floats) -> Floats:
    """The mass below each cell, with half of its own: ties count half."""
    return np.asarray(np.cumsum(masses) - masses / 2)


def normal_scores(shares: Floats, least_tail: float = 0.0) -> Floats:
    """The standard normal quantile of each cell's mid-rank, with ``least_tail`` left beyond it."""
    return np.asarray(scipy.special.ndtri(np.clip(mid_ranks(shares), least_tail, 1 - least_tail)))
