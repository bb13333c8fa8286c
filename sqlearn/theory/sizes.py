"""The sample sizes of Goldberg's paper, corrected.

They are worked out in fractions and returned as integers, so none overflows. Each is rounded up:
a sufficient size stays sufficient, and no fewer examples than a necessary size will do.
"""

import math
from fractions import Fraction

from oracles.arrays import flip_rate, probability, whole_number
from sqlearn.geometry import cover_count
from sqlearn.theory.bounds import LEAST_KAPPA, excess_polynomial, in_range

MAX_COVER_DIMENSION = 10_000
"""The cover is counted exactly, in time that grows as the square of the dimension."""


def necessary_sample_size(total_variation: float | Fraction, delta: float) -> int:
    """Section 1.2: no test between two laws errs with at most ``delta`` on fewer examples."""
    in_range(total_variation, "total_variation", high=1)
    if total_variation == 0:
        raise ValueError("total_variation=0: the laws coincide, and no sample tells them apart.")
    margin = 1 - 2 * Fraction(probability(delta, "delta"))
    # Rounding in delta must not lift a size that is exactly whole to the next number.
    return max(math.ceil(margin / Fraction(total_variation) * (1 - Fraction(1, 10**12))), 0)


def pairwise_sample_size(epsilon: float, delta: float, kappa: float) -> int:
    """Theorem 10, corrected: fragments that tell apart halfspaces which differ by ``epsilon``.

    They form ``8 ln(1 / delta)`` batches of ``2048 kappa / epsilon^4``, which vote.
    """
    batch = 2048 * _finite_kappa(kappa) / Fraction(probability(epsilon, "epsilon")) ** 4
    return math.ceil(batch) * math.ceil(-8 * math.log(probability(delta, "delta")))


def query_sample_size(queries: int, tolerance: float, delta: float, rate: float = 0.0) -> int:
    """Kearns: examples that answer queries fixed in advance, under label noise of a known rate."""
    signal = 1 - 2 * Fraction(flip_rate(rate, "rate"))
    accuracy = Fraction(probability(tolerance, "tolerance")) * signal
    return _hoeffding_size(whole_number(queries, "queries"), accuracy, probability(delta, "delta"))


def boolean_sample_size(dimension: int, tolerance: float, delta: float) -> int:
    """Section 4: fragments that estimate all ``4 d`` probabilities of a Boolean observation."""
    return query_sample_size(4 * whole_number(dimension, "dimension"), tolerance, delta)


def loss_tolerance(epsilon: float, kappa: float, noise_bound: float = 0.0) -> Fraction:
    """Theorem 20, corrected: losses must be estimated within ``p(epsilon) / 4``.

    Noise at rates up to ``noise_bound`` shrinks p by ``(1 - 2 noise_bound)^2``.
    """
    signal = 1 - 2 * Fraction(flip_rate(noise_bound, "noise_bound"))
    gap = excess_polynomial(Fraction(probability(epsilon, "epsilon")), _finite_kappa(kappa))
    return signal**2 * gap / 4


def histogram_bins(epsilon: float, kappa: float) -> int:
    """Section 3.3, corrected: the bins with which a histogram reaches `loss_tolerance`."""
    return math.ceil(1 / loss_tolerance(epsilon, kappa))


def cover_points(radius: float | Fraction, delta: float, dimension: int) -> int:
    """Section 3.1, corrected: unlabelled points whose dichotomies come within ``radius``.

    One of them then has at most that error, except with probability ``delta / 2`` (Blumer,
    Ehrenfeucht, Haussler and Warmuth). Theorem 20's radius is twice `loss_tolerance`.
    """
    if not 0 < radius < 1:
        raise ValueError(f"radius={radius!r} must be a number strictly between 0 and 1.")
    radius = Fraction(radius)
    for_confidence = 4 * _ln(4 / Fraction(probability(delta, "delta")))
    for_capacity = 8 * (whole_number(dimension, "dimension") + 1) * _ln(13 / radius)
    return math.ceil(max(for_confidence, for_capacity) / _ln(2) / radius)


def cover_sample_size(
    epsilon: float,
    delta: float,
    dimension: int,
    kappa: float,
    noise_bound: float = 0.0,
    *,
    rate_known: bool = True,
) -> int:
    """Theorem 20 and section 3.2, corrected: labelled fragments that make the cover method PAC.

    Labels flip at the rate ``noise_bound``, or at an unknown rate up to it. An unknown rate halves
    the cover's radius and pairs each member with a grid of rates.
    """
    noise_bound, delta = flip_rate(noise_bound, "noise_bound"), probability(delta, "delta")
    dimension = whole_number(dimension, "dimension", most=MAX_COVER_DIMENSION)
    tolerance = loss_tolerance(epsilon, kappa, noise_bound)
    radius, rates = 2 * tolerance, 1
    if noise_bound and not rate_known:
        radius, rates = radius / 2, math.ceil(Fraction(noise_bound) / (radius / 4)) + 1
    members = cover_count(cover_points(radius, delta, dimension), dimension)
    return _hoeffding_size(members * rates, tolerance, Fraction(delta) / 2)


def _hoeffding_size(means: int, tolerance: Fraction, delta: float | Fraction) -> int:
    """`oracles.interface.concentration.rows_needed` for many means, beyond the range of floats."""
    return math.ceil(_ln(2 * means / Fraction(delta)) / (2 * tolerance**2))


def _ln(value: int | Fraction) -> Fraction:
    return Fraction(math.log(value.numerator) - math.log(value.denominator))


def _finite_kappa(kappa: float) -> Fraction:
    if math.isinf(in_range(kappa, "kappa", LEAST_KAPPA)):
        raise ValueError(
            "kappa is infinite, so no size follows from it: the inputs have atoms, a part of lower "
            "dimension or an infinite variance. Measure the need by simulation."
        )
    return Fraction(float(kappa))
