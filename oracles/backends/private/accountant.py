"""From an (epsilon, delta) of privacy to a budget that Gaussian noise can spend in any order.

Noise of deviation ``s`` on a vector that one row can move by ``D`` costs ``rho = D**2 / (2 s**2)``
in zero-concentrated differential privacy. Costs add, and stopping before they pass a fixed total
is valid even if each cost and query depends on earlier answers (Feldman and Zrnic, "Individual
privacy accounting via a Renyi filter", 2021). Unlike Gaussian differential privacy, this is
proved for noise on the integers, which is what real data get.
"""

import math
from typing import Any

import numpy as np

from oracles.arrays import probability

MAX_EPSILON = 1e4
_ORDERS = 1 + np.geomspace(1e-3, 1e9, 2**12)


def privacy_epsilon(value: Any) -> float:
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    if not (is_number and 1e-4 <= value <= MAX_EPSILON):
        raise ValueError(
            f"The privacy's epsilon is {value!r}, but must be a number from 0.0001 to "
            f"{MAX_EPSILON:,.0f}. Smaller is more private, and 1 is a common choice."
        )
    return float(value)


def privacy_pair(privacy: Any) -> tuple[float, float]:
    if not (isinstance(privacy, tuple | list) and len(privacy) == 2):
        raise ValueError(
            f"privacy={privacy!r} must be a pair (epsilon, delta), such as (1.0, 1e-6). Keep delta "
            "well below one over the number of rows."
        )
    return privacy_epsilon(privacy[0]), probability(privacy[1], "The privacy's delta")


def total_rho(epsilon: float, delta: float) -> float:
    """The largest total cost that implies (epsilon, delta)-differential privacy.

    Canonne, Kamath and Steinke, "The discrete Gaussian for differential privacy" (2020), give a
    valid conversion for each Renyi order, so a grid of orders errs on the safe side.
    """
    offsets = np.log1p(-1 / _ORDERS) - (math.log(delta) + np.log(_ORDERS)) / (_ORDERS - 1)
    return float(np.max((epsilon - offsets) / _ORDERS))


def count_deviation(tables: float, rho: float) -> float:
    """Of the noise on each count, if a row is counted in at most this many ``tables``. Replacing
    it takes 1 from a count and adds 1 to another in each, so ``D**2`` is twice their number."""
    return math.sqrt(tables / rho)
