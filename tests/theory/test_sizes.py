"""The sample sizes, against exact probabilities; and section 4's Boolean inputs."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import stats

from oracles import BooleanCube, Halfspace, World
from sqlearn import theory
from sqlearn.geometry import cover_count, dichotomies
from tests.theory.search import assert_bound, halfspaces, in_any_dimension, over

DELTAS = st.integers(1, 20).map(lambda n: 2.0**-n)
TOLERANCES = st.integers(1, 30).map(lambda n: n / 100)


def chance_of_missing(size, probability, tolerance):
    """That a frequency among ``size`` examples strays by more than the tolerance."""
    low, high = size * (probability - tolerance), size * (probability + tolerance)
    return stats.binom.cdf(math.ceil(low) - 1, size, probability) + stats.binom.sf(
        high, size, probability
    )


def test_no_test_beats_the_summed_error_bound():
    def ratio(p, q, samples):
        laws = stats.binom.pmf(np.arange(samples + 1), samples, [[p / 10], [q / 10]])
        bound = theory.summed_error_lower_bound(abs(p - q) / 10, samples)
        return over(bound, laws.min(axis=0).sum())

    tenths = st.integers(0, 10)
    assert_bound(st.tuples(tenths, tenths, st.integers(1, 30)), ratio, breaks_at=1.01)


def test_necessary_sample_size():
    def ratio(distance, delta):
        """With one example fewer, the two errors cannot both be at most delta."""
        size = theory.necessary_sample_size(distance, delta)
        return 2 * delta / theory.summed_error_lower_bound(distance, size - 1)

    assert_bound(st.tuples(st.floats(1e-9, 1), st.floats(0.01, 0.499)), ratio, breaks_at=1.05)


def test_noisy_queries_are_answered_within_tolerance():
    def ratio(queries, tolerance, delta, rate):
        size = theory.query_sample_size(queries, tolerance, delta, rate)
        return queries * chance_of_missing(size, 0.5, tolerance * (1 - 2 * rate)) / delta

    cases = st.tuples(st.integers(1, 1000), TOLERANCES, DELTAS, st.floats(0, 0.45))
    assert_bound(cases, ratio, breaks_at=8)


def test_section_4_sample_size():
    def ratio(dimension, tolerance, delta):
        """An observation has probability at most 1 / d, and one of a half strays most."""
        size = theory.boolean_sample_size(dimension, tolerance, delta)
        return 4 * dimension * chance_of_missing(size, min(0.5, 1 / dimension), tolerance) / delta

    assert_bound(st.tuples(st.integers(1, 10), TOLERANCES, DELTAS), ratio, breaks_at=10)


def test_section_4_fragments_show_the_chow_parameters():
    def ratio(inputs, first, second):
        """No Chow parameter differs by more than twice the total variation on its coordinate."""
        gaps = theory.chow_parameters(inputs, first) - theory.chow_parameters(inputs, second)
        distance = theory.total_variation(World(inputs, first), World(inputs, second))
        assert distance == pytest.approx(np.mean(np.abs(gaps[1:]) + np.abs(gaps[0] - gaps[1:])))
        return over(abs(gaps[0]), distance)

    cases = in_any_dimension(lambda d: st.just(BooleanCube(d)), halfspaces, halfspaces, most=5)
    assert_bound(cases, ratio, breaks_at=1.01)


@pytest.mark.parametrize(("dimension", "count"), [(1, 4), (2, 14), (3, 104), (4, 1882)])
def test_section_4_chow_parameters_determine_a_threshold_function(dimension, count):
    cube = BooleanCube(dimension)
    found = map(Halfspace, *dichotomies(cube.support.points))
    assert len({tuple(theory.chow_parameters(cube, each)) for each in found}) == count
    sums = np.array(list(itertools.product(range(-3, 4), repeat=dimension))) @ cube.support.points.T
    tables = np.concatenate([sums > threshold + 0.5 for threshold in range(-13, 13)])
    assert len(np.unique(tables @ 2 ** np.arange(2**dimension))) == count


def test_the_cover_reaches_its_radius():
    def ratio(radius, delta):
        """On a line, a member errs by more only if no point falls so near the target."""
        least = math.log(delta / 4) / math.log1p(-radius)
        return least / theory.cover_points(radius, delta, 1)

    assert_bound(st.tuples(st.floats(1e-9, 0.5), st.floats(1e-99, 0.5)), ratio, breaks_at=7)


def test_the_cover_sample_size_is_theorem_20s():
    gap = theory.excess_lower_bound(0.3, 2)
    members = cover_count(theory.cover_points(gap / 2, 0.1, 3), 3)
    size = theory.cover_sample_size(0.3, 0.1, 3, 2)
    assert size == pytest.approx(8 * math.log(4 * members / 0.1) / gap**2)
    known = theory.cover_sample_size(0.3, 0.1, 3, 2, 0.25)
    assert 16 * size < known < theory.cover_sample_size(0.3, 0.1, 3, 2, 0.25, rate_known=False)


def test_labelled_examples_grow_as_the_tenth_power_not_the_twenty_fourth():
    small, large = (theory.cover_sample_size(epsilon, 0.1, 5, 1) for epsilon in (1e-100, 1e-200))
    assert math.log10(large // small) / 100 == pytest.approx(10, abs=0.01)


def test_sizes_never_overflow():
    assert theory.pairwise_sample_size(1e-300, 1e-300, 1e300) > 10**1500
    assert theory.cover_sample_size(1e-300, 1e-300, 20, 1e300, 0.4999, rate_known=False) > 10**3600
    assert theory.necessary_sample_size(Fraction(1, 10**5000), 0.25) > 10**4999


@pytest.mark.parametrize(
    ("function", "arguments", "reason"),
    [
        (theory.pairwise_sample_size, (0.1, 0.1, math.inf), "infinite"),
        (theory.pairwise_sample_size, (0, 0.1, 1), "epsilon=0"),
        (theory.excess_lower_bound, (0.1, 0.01), "kappa=0.01"),
        (theory.excess_lower_bound, (math.nan, 1), "error=nan"),
        (theory.necessary_sample_size, (0, 0.1), "coincide"),
        (theory.variance_lower_bound, (1, 2, 3), "rank=3"),
        (theory.region_gap_lower_bound, (0.1, 0), "density=0"),
    ],
)
def test_bad_arguments_are_named(function, arguments, reason):
    with pytest.raises(ValueError, match=reason):
        function(*arguments)
