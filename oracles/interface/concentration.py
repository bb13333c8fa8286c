"""How far a mean of independent bounded values can stray.

``log_choices`` is the logarithm of the number of functions that a bound must hold for at once.
It is kept apart from ``delta``, since ``delta`` over that number would underflow.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats


def hoeffding_deviation(width: Any, rows: float, delta: float, log_choices: float = 0) -> Any:
    """Two-sided, for values in a range of this ``width``: a number, or one for each entry."""
    return width * math.sqrt((math.log(2 / delta) + log_choices) / (2 * rows))


def bernstein_deviation(
    variance: ArrayLike, width: Any, rows: float, delta: float, log_choices: float = 0
) -> Any:
    """Two-sided for each entry, from the variance seen (with divisor ``rows``).

    Maurer and Pontil, "Empirical Bernstein bounds and sample variance penalization" (2009),
    Theorem 11, which does not need the values to be identically distributed.
    """
    if rows <= 1:
        return np.full(np.shape(variance), math.inf)
    log_term = (math.log(4 / delta) + log_choices) / (rows - 1)
    return np.sqrt(2 * log_term * np.maximum(variance, 0)) + 7 * width * log_term / 3


def gaussian_tail(delta: float) -> float:
    """Sub-Gaussian noise passes this many deviations, either way, with probability ``delta``."""
    return math.sqrt(2 * math.log(2 / delta))


def entry_delta(delta: float, entries: int) -> float:
    """Every entry gets both bounds, and keeps the tighter."""
    return delta / (2 * entries)


def deviations(variance: ArrayLike, width: Any, rows: float, delta: float) -> Floats:
    """The tighter of the two for each entry, holding for all entries at once."""
    each = entry_delta(delta, np.size(variance))
    by_variance = bernstein_deviation(variance, width, rows, each)
    return np.asarray(np.minimum(hoeffding_deviation(width, rows, each), by_variance))


def rows_needed(width: float, tolerance: float, delta: float, log_choices: float = 0) -> float:
    """Rows that bring `hoeffding_deviation` down to ``tolerance``; infinite if that overflows."""
    ratio = width / tolerance
    return ratio * ratio * (math.log(2 / delta) + log_choices) / 2


def rows_needed_at(deviation: float, width: float, tolerance: float, delta: float) -> float:
    """Rows that bring `bernstein_deviation` down to ``tolerance``, at this standard deviation."""
    log_term = math.log(4 / delta)
    # The bound is a quadratic in one over the root of the rows.
    linear, square = deviation * math.sqrt(2 * log_term), 7 * width * log_term / 3
    root = (linear + math.sqrt(linear**2 + 4 * square * tolerance)) / (2 * tolerance)
    return root * root + 1
