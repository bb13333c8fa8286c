"""The bounds of Long, "Halfspace learning, linear programming, and nonmalicious distributions".

Halfspaces pass through the origin of R^dimension. Volumes are natural logarithms, since they
underflow. Sufficient sizes are rounded up.
"""

import bisect
import math

from oracles.arrays import probability, whole_number

PROVED_GAIN = 0.0014
"""The least rise of the volumetric barrier for each query, in Anstreicher's analysis."""


def conversion_stream_length(mistakes: int, epsilon: float, delta: float) -> int:
    """Lemma 1, first phase: how long a stream with this many mistakes must be.

    Once it is, some hypothesis so far has error at most epsilon / 2, except with probability
    delta / 2. By Ville's inequality the rule may be tested after every example.
    """
    confidence = math.log(2 / probability(delta, "delta"))
    mistakes = whole_number(mistakes, "mistakes", least=0)
    return math.ceil(4 * (mistakes + confidence) / probability(epsilon, "epsilon"))


def conversion_test_size(hypotheses: int, epsilon: float, delta: float) -> int:
    """Lemma 1, second phase: fresh examples that pick out a hypothesis of error at most epsilon."""
    odds = 2 * whole_number(hypotheses, "hypotheses") / probability(delta, "delta")
    return math.ceil(32 * math.log(odds) / probability(epsilon, "epsilon"))


def conversion_sample_size(queries: int, epsilon: float, delta: float) -> int:
    """Lemma 1: examples that make a PAC learner of one that asks this many queries."""
    stream = conversion_stream_length(queries, epsilon, delta)
    return stream + conversion_test_size(queries, epsilon, delta)


def vaidya_query_bound(dimension: int, log_volume: float, *, gain: float = PROVED_GAIN) -> int:
    """Lemma 2: equivalence queries that learn any target whose cell has this volume.

    A polytope of k <= 25 n + 1 rows has volume at most B_n k^n exp(-F). The barrier F starts
    at n ln(2) / 2, and each query raises it by ``gain``.
    """
    start = log_ball_volume(dimension) + dimension * math.log((25 * dimension + 1) / math.sqrt(2))
    return max(1, math.ceil((start - log_volume) / gain))


def generalisation_failure_bound(dimension: int, samples: int, epsilon: float) -> float:
    """Lemma 3: the chance of a halfspace with sample error epsilon / 2 and error above epsilon."""
    labellings = log_labelling_bound(dimension, 2 * samples)
    return math.exp(min(0, math.log(8) + labellings - epsilon * samples / 16))


def generalisation_sample_size(dimension: int, epsilon: float) -> int:
    """Lemma 3: the least sample for which that chance is at most epsilon / 2."""
    sizes = range(dimension, algorithm_a_sample_size(dimension, epsilon) + 1)

    def suffices(samples: int) -> bool:
        return generalisation_failure_bound(dimension, samples, epsilon) <= epsilon / 2

    return sizes[bisect.bisect_left(sizes, True, key=suffices)]


def log_labelling_bound(dimension: int, points: int) -> float:
    """Lemma 4: halfspaces label the points in at most (e points / dimension)^dimension ways.

    That fails for fewer points than dimensions, where the bound is 2^points.
    """
    if whole_number(points, "points") < whole_number(dimension, "dimension"):
        return points * math.log(2)
    return dimension * (1 + math.log(points / dimension))


def small_part_bound(log_parts: float, log_mass: float) -> float:
    """Lemma 5: the chance of landing in a part of at most that mass, among that many parts."""
    return math.exp(min(0, log_parts + log_mass))


def log_ball_volume(dimension: int) -> float:
    half = whole_number(dimension, "dimension") / 2
    return half * math.log(math.pi) - math.lgamma(half + 1)


def small_cell_bound(dimension: int, points: int, log_volume: float) -> float:
    """Lemmas 4 and 5: the chance that a target from the unit ball has a cell at most that large."""
    log_mass = log_volume - log_ball_volume(dimension)
    return small_part_bound(log_labelling_bound(dimension, points), log_mass)


def algorithm_a_sample_size(dimension: int, epsilon: float) -> int:
    """Figure 1, step 1: (256 n / epsilon) ln(1 / epsilon), rounded up to a power of two."""
    dimension = whole_number(dimension, "dimension", least=2)
    if probability(epsilon, "epsilon") >= 0.25:
        raise ValueError(f"epsilon={epsilon!r} must be below 0.25 for Long's bounds to hold.")
    return 1 << math.ceil(math.log2(256 * dimension / epsilon * math.log(1 / epsilon)))


def algorithm_a_log_volume(dimension: int, epsilon: float) -> float:
    """Figure 1, step 2: the cell volume (epsilon / 4) (2 / (e m))^n at which to give up."""
    samples = algorithm_a_sample_size(dimension, epsilon)
    return math.log(epsilon / 4) - dimension * (1 + math.log(samples / 2))


def algorithm_a_failure_bound(dimension: int, epsilon: float) -> float:
    """Theorem 6: the chances of a small cell, a failed conversion and a misleading sample."""
    samples = algorithm_a_sample_size(dimension, epsilon)
    small_cell = small_cell_bound(dimension, samples, algorithm_a_log_volume(dimension, epsilon))
    return small_cell + epsilon / 4 + generalisation_failure_bound(dimension, samples, epsilon)
