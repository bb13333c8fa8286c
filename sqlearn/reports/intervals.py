"""The 95% intervals that plots draw."""

import numpy as np
from scipy.special import stdtrit

from oracles.arrays import Floats


def mean_interval(values: Floats) -> tuple[float, float]:
    """Student's, kept on the side of zero that every value is on. NaN for a single value."""
    if len(values) < 2:
        return np.nan, np.nan
    margin = stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values))
    low, high = values.mean() - margin, values.mean() + margin
    return (max(low, 0) if values.min() >= 0 else low), high
