"""The 95% intervals that plots draw."""

import numpy as np
from scipy.special import betaincinv, stdtrit

from oracles.arrays import Floats


def share_interval(successes: Floats, trials: Floats) -> tuple[Floats, Floats]:
    """Clopper and Pearson's."""
    failures = trials - successes
    low = np.where(successes <= 0, 0, betaincinv(successes, failures + 1, 0.025))
    return low, np.where(failures <= 0, 1, betaincinv(successes + 1, failures, 0.975))


def mean_interval(values: Floats) -> tuple[float, float]:
    """Student's, kept on the side of zero that every value is on. NaN for a single value."""
    if len(values) < 2:
        return np.nan, np.nan
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    low, high = values.mean() - margin, values.mean() + margin
    return (max(low, 0) if values.min() >= 0 else low), high
