"""A few weighted rows that stand for many."""

import numpy as np

from oracles.arrays import Floats, Ints
from oracles.distributions import Nodes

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


def thinned_nodes(nodes: Nodes, draws: int) -> Nodes:
    chosen, weights = thinned(nodes.weights, draws)
    return Nodes(nodes.points[chosen], weights)


def few_nodes(nodes: Nodes, most: int) -> Nodes:
    """A small table is taken whole, so that the order of its rows does not matter."""
    return nodes if len(nodes.weights) <= most else thinned_nodes(nodes, most)
