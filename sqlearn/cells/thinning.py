"""A few weighted rows that stand for many."""

import numpy as np

from oracles.arrays import Floats, Ints

SAMPLE_ROWS = 2**12
"""Enough for starting points, scales and correlations."""
_GOLDEN = (5**0.5 - 1) / 2


def thinned(weights: Floats, draws: int) -> tuple[Ints, Floats]:
    """A stratified sample and its weights: the same points for weights as for repeated rows."""
    steps = np.arange(draws)
    positions = (steps + np.modf(0.3 + steps * _GOLDEN)[0]) / draws
    drawn = np.searchsorted(np.cumsum(weights[:-1]), positions)
    firsts = np.flatnonzero(np.diff(drawn, prepend=-1))  # The draws are already in order.
    return drawn[firsts], np.diff(firsts, append=draws) / draws
