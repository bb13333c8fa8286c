"""Margins for statistical tests, written apart from the library's own bounds."""

import math

FALSE_ALARM = 1e-9  # For each comparison; a test makes at most 1e4 of them.


def margin(draws, width=1.0):
    """Two-sided Hoeffding margin for a mean of independent values in a range of this width."""
    return width * math.sqrt(math.log(2 / FALSE_ALARM) / (2 * draws))
