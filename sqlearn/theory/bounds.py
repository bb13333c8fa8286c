"""The inequalities of Goldberg's paper, each in its corrected or sharpened form.

``density`` is M, ``variance`` is V, and ``error`` is the disagreement of two halfspaces. An
infinite M, V or kappa is allowed, and makes a lower bound zero.
"""

import math
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from oracles.arrays import whole_number
from oracles.distributions import Distribution
from oracles.interface import Partition
from sqlearn.geometry import dichotomies

LEAST_KAPPA = 1 / 12
MAX_COMPARED_HALFSPACES = 5000

Real = TypeVar("Real", float, Fraction)


def in_range(value: Any, name: str, low: float = 0, high: float = math.inf) -> float:
    """A number from ``low`` to ``high``; one that rounding has put just outside is moved in."""
    is_number = isinstance(value, int | float | np.number | Fraction)
    if not (is_number and low * (1 - 1e-9) <= value <= high * (1 + 1e-9)):
        raise ValueError(f"{name}={value!r} must be a number from {low:.4g} to {high:.4g}.")
    return min(max(float(value), low), high)


def _positive(value: Any, name: str) -> float:
    if in_range(value, name) == 0:
        raise ValueError(f"{name}={value!r} must be positive; a single point has no such bound.")
    return float(value)


def summed_error_lower_bound(total_variation: float, samples: int) -> float:
    """Section 1.2: the two error rates of any test between two laws sum to at least this."""
    distance = in_range(total_variation, "total_variation", high=1)
    samples = whole_number(samples, "samples", least=0)
    return math.exp(samples * math.log1p(-distance)) if distance < 1 else float(samples == 0)


def variance_lower_bound(density: float, dimension: int = 1, rank: int = 1) -> float:
    """Observation 7, corrected: ``V >= rank / (12 d M^2)``, where S(D) has dimension ``rank``."""
    dimension = whole_number(dimension, "dimension")
    rank, density = whole_number(rank, "rank", most=dimension), _positive(density, "density")
    return rank / (12 * dimension) / density / density


def margin_gap_lower_bound(error: float, density: float) -> float:
    """Theorem 10: ``E[(C - C') (w @ x - threshold)] >= error^2 / (4 M)``.

    Here w is C's weight vector, of unit length and along S(D). The means of the two negative
    classes are at least as far apart.
    """
    return in_range(error, "error", high=1) * region_gap_lower_bound(error, density) / 2


def region_gap_lower_bound(error: float, density: float) -> float:
    """Theorem 10: the two regions of disagreement have means at least ``error / (2 M)`` apart."""
    return in_range(error, "error", high=1) / (2 * _positive(density, "density"))


def variation_lower_bound(mean_gap: float, variance: float) -> float:
    """Lemma 15, sharp: real variables with variances at most ``variance`` are this far in L1."""
    square = in_range(abs(mean_gap), "mean_gap") ** 2
    return 2 * square / (square + 4 * in_range(variance, "variance")) if square else 0.0


def conditional_gap_lower_bound(positive_distance: float, negative_distance: float) -> float:
    """Lemma 16, sharpened: ``E|q_C - q_C'|`` from the L1 distances of x_i within each label."""
    positive = in_range(positive_distance, "positive_distance", high=2)
    return min(positive, in_range(negative_distance, "negative_distance", high=2)) / 4


def coordinate_excess_lower_bound(conditional_gap: float) -> float:
    """Lemma 17: the excess loss on one coordinate, from its ``E|q_C - q_C'|``."""
    return in_range(conditional_gap, "conditional_gap", high=1) ** 2


def excess_polynomial(error: Real, kappa: Real) -> Real:
    """The polynomial p of Theorems 18 and 20, unchecked, and exact on fractions."""
    return error**5 / (80 * kappa)


def excess_lower_bound(error: float, kappa: float) -> float:
    """Theorem 18, sharpened: a halfspace's excess loss is at least ``error^5 / (80 kappa)``."""
    return excess_polynomial(
        in_range(error, "error", high=1), in_range(kappa, "kappa", LEAST_KAPPA)
    )


def central_excess_lower_bound(
    error: float, density: float, variance: float, dimension: int, offset: float
) -> float:
    """Theorem 18: ``error^4 / (16 M^2 (d V + T^2))``, the better bound for central targets.

    ``offset`` is T, the distance within S(D) from the mean to the target's boundary.
    """
    spread = whole_number(dimension, "dimension") * _positive(variance, "variance")
    return margin_gap_lower_bound(error, density) ** 2 / (spread + in_range(offset, "offset") ** 2)


def finite_excess_constant(inputs: Distribution) -> float:
    """Theorem 19 on a small finite support: the largest c with ``excess >= c error^5``.

    Every pair of halfspaces is compared, so there may be at most `MAX_COMPARED_HALFSPACES`.
    """
    if (support := inputs.support) is None:
        raise ValueError("The inputs are not a list of atoms; use excess_lower_bound for them.")
    weights, thresholds = dichotomies(support.points)
    if len(weights) > MAX_COMPARED_HALFSPACES:
        raise ValueError(
            f"These atoms have {len(weights):,} labellings, and at most "
            f"{MAX_COMPARED_HALFSPACES:,} are compared in pairs. Use fewer atoms."
        )
    from scipy.spatial.distance import pdist

    values = [Partition((i,), [np.unique(x)[1:]]) for i, x in enumerate(support.points.T)]
    positive = support.positive_cells(weights, thresholds, values)
    # The second labelling is the constant 1, so its row holds each value's whole mass.
    excess = pdist(positive / np.sqrt(positive[1]), "sqeuclidean") / inputs.dimension
    error = pdist((weights @ support.points.T > thresholds[:, None]) * support.weights, "cityblock")
    return float(np.min(excess / error**5))
