"""Long's lemmas against the things that they bound."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import binom

from sqlearn import theory
from sqlearn.geometry import cover_count, dichotomies
from sqlearn.nonmalicious import OriginHalfspace

dimensions, epsilons = st.integers(2, 200), st.floats(1e-6, 0.249)


@given(st.floats(1e-3, 0.5), st.floats(1e-9, 0.5), st.integers(1, 1000))
def test_lemma_1_sizes_meet_the_exact_binomial_tails(epsilon, delta, queries):
    stream = theory.conversion_stream_length(queries, epsilon, delta)
    assert binom.cdf(queries, stream, epsilon / 2) <= delta / 2
    size = theory.conversion_test_size(queries, epsilon, delta)
    good_looks_bad = binom.sf(0.75 * epsilon * size, size, epsilon / 2)
    bad_looks_good = binom.cdf(0.75 * epsilon * size, size, epsilon)
    assert good_looks_bad + (queries - 1) * bad_looks_good <= delta / 2
    assert theory.conversion_sample_size(queries, epsilon, delta) == stream + size


@pytest.mark.parametrize(
    ("case", "least"), [((2, 0.1), 3767), ((5, 0.1), 8077), ((10, 0.05), 33210)]
)
def test_lemma_3_least_sizes(case, least):
    assert theory.generalisation_sample_size(*case) == least


@given(dimensions, epsilons)
def test_lemma_3_the_constant_256_suffices(dimension, epsilon):
    size = theory.algorithm_a_sample_size(dimension, epsilon)
    assert size.bit_count() == 1
    assert theory.generalisation_failure_bound(dimension, size, epsilon) <= epsilon / 2


@given(st.floats(0.01, 0.249), st.integers(1, 50_000))
def test_lemma_3_covers_the_exact_chance_for_a_half_plane(epsilon, samples):
    # On the circle, turning the target by epsilon pi one way gives a rival with error epsilon.
    misled = binom.cdf(epsilon / 2 * samples, samples, epsilon)
    assert misled <= theory.generalisation_failure_bound(2, samples, epsilon)


@given(st.integers(1, 30), st.integers(1, 300))
def test_lemma_4_covers_sauers_bound(dimension, points):
    sauer = sum(math.comb(points, k) for k in range(dimension + 1))
    assert math.log(sauer) <= theory.log_labelling_bound(dimension, points) + 1e-12


def test_lemma_4_as_printed_fails_below_the_dimension_and_ties_add_labellings():
    assert (math.e * 1 / 3) ** 3 < 2 == pytest.approx(math.exp(theory.log_labelling_bound(3, 1)))
    labellings = {tuple(OriginHalfspace([w]).predict([[1], [-1]])) for w in (-1, 0, 1)}
    assert len(labellings) == 3


@settings(max_examples=25)
@given(st.integers(1, 3), st.integers(1, 10), st.integers(0, 999))
def test_lemma_4_against_enumeration(free, points, seed):
    found = len(dichotomies(np.random.default_rng(seed).standard_normal((points, free)))[1])
    assert found == cover_count(points, free)
    assert math.log(found) <= theory.log_labelling_bound(free + 1, points) + 1e-12


@given(arrays(float, st.integers(1, 20), elements=st.floats(1e-6, 1)), st.floats(1e-6, 1))
def test_lemma_5_holds_and_is_tight_for_equal_parts(masses, limit):
    masses, parts = masses / masses.sum(), math.log(len(masses))
    assert masses[masses <= limit].sum() <= theory.small_part_bound(parts, math.log(limit)) + 1e-12
    assert theory.small_part_bound(parts, -parts) == 1


@given(arrays(float, st.integers(2, 40), elements=st.floats(0, math.pi)), st.floats(1e-5, 1))
def test_small_cells_are_rare_in_the_plane(angles, volume):
    areas = np.diff(np.sort(angles), append=angles.min() + math.pi) / 2  # Each occurs twice.
    chance = 2 * areas[areas <= volume].sum() / math.pi
    assert chance <= theory.small_cell_bound(2, len(angles), math.log(volume)) + 1e-12


@given(dimensions, epsilons)
def test_theorem_6_the_three_failures_sum_to_at_most_epsilon(dimension, epsilon):
    size = theory.algorithm_a_sample_size(dimension, epsilon)
    log_volume = theory.algorithm_a_log_volume(dimension, epsilon)
    assert theory.small_cell_bound(dimension, size, log_volume) <= epsilon / 4
    assert theory.algorithm_a_failure_bound(dimension, epsilon) <= epsilon


def test_ball_volumes():
    volumes = [math.exp(theory.log_ball_volume(n)) for n in (1, 2, 3)]
    assert volumes == pytest.approx([2, math.pi, 4 * math.pi / 3])
