"""From a table over several features to the table of one of them."""

import numpy as np

from oracles.arrays import Floats


def one_way(table: Floats, axis: int, *, values: bool = False) -> Floats:
    """The sum over every other axis. With ``values``, the last holds each cell's, and stays."""
    others = tuple(other for other in range(table.ndim - values) if other != axis)
    return np.asarray(table.sum(axis=others))
