"""Margins for statistical tests, written apart from the library's own bounds."""

import math

from scipy.stats import binom, norm

FALSE_ALARM = 1e-9  # For each comparison; a test makes at most 1e4 of them.


def margin(draws, width=1.0):
    """Two-sided Hoeffding margin for a mean of independent values in a range of this width."""
    return width * math.sqrt(math.log(2 / FALSE_ALARM) / (2 * draws))


def most_failures(trials, chance, false_alarm=FALSE_ALARM):
    """Independent trials that each fail with this chance exceed this count only as a false alarm.

    Few trials allow nearly any count, so show that a planted fault exceeds it.
    """
    return int(binom.isf(false_alarm, trials, chance))


def log_margin(low, high):
    """For the logarithm of a need that a search found, from its 95% interval. It is near normal."""
    return norm.isf(FALSE_ALARM / 2) * math.log(high / low) / (2 * norm.isf(0.025))
