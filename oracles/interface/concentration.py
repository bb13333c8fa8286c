"""How far a mean of independent bounded values can stray."""

import math

import numpy as np
from numpy.typing import ArrayLike


def hoeffding_deviation(width: float, rows: float, delta: float) -> float:
    """Two-sided, for values in a range of this ``width``."""
    return width * math.sqrt(math.log(2 / delta) / (2 * rows))


def bernstein_deviation(variance: ArrayLike, width: float, rows: float, delta: float) -> float:
    """Two-sided for each entry, from the variance seen (with divisor ``rows``).

    Maurer and Pontil, "Empirical Bernstein bounds and sample variance penalization" (2009),
    Theorem 11, which does not need the values to be identically distributed.
    """
    if rows <= 1:
        return math.inf
    log_term = math.log(4 / delta) / (rows - 1)
    return math.sqrt(2 * float(np.max(variance, initial=0)) * log_term) + 7 * width * log_term / 3


def deviation(variance: ArrayLike, width: float, rows: float, delta: float) -> float:
    """The tighter of the two, for all entries at once. Each bound takes half of ``delta``."""
    each = delta / (2 * np.size(variance))
    return min(
        hoeffding_deviation(width, rows, each), bernstein_deviation(variance, width, rows, each)
    )


def rows_needed(width: float, tolerance: float, delta: float) -> float:
    """Rows that bring `hoeffding_deviation` down to ``tolerance``; infinite if that overflows."""
    ratio = width / tolerance
    return ratio * ratio * math.log(2 / delta) / 2
