"""The 95% interval of a share."""

import numpy as np
from scipy.special import betaincinv

from oracles.arrays import Floats


def share_interval(successes: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """Clopper and Pearson's."""
    failures = trials - successes
    low = np.where(successes <= 0, 0, betaincinv(successes, failures + 1, 0.025))
    return low, np.where(failures <= 0, 1, betaincinv(successes + 1, failures, 0.975))
