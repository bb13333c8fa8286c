"""Queries that see the label only as a sign."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike

from oracles.arrays import Floats, Ints, class_labels
from oracles.interface.queries import Query


def correlational(
    function: Callable[[Floats], ArrayLike],
    focus: Iterable[int] | None = None,
    tolerance: float | None = None,
) -> Query:
    """The mean of ``function(x)``, within [-1, 1], times the label as -1 or +1.

    With two classes and known inputs, every query is one of these plus a mean that needs no
    label (Bshouty and Feldman, 2002). So a lower bound for these holds for all.
    """

    def signed(x: Floats, y: Ints) -> Floats:
        signs = 2 * class_labels(y, name="A correlational query's y") - 1
        return np.asarray(np.transpose(function(x)) * signs).T

    return Query(signed, focus, tolerance, (-1, 1))
