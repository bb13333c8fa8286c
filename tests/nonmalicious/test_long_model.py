import functools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom, kstest

from oracles import Box, Gaussian, Halfspace
from sqlearn import nonmalicious as nm
from sqlearn import theory
from sqlearn.experiments.measures.long import gaussian_error, spread_gaussian
from tests.margins import margin, most_failures

FALSE_ALARM = 1e-6


class Serial:
    """Example k is the point (k, 1), labelled by the parity of k."""

    dimension, drawn = 2, 0

    def draw(self, count):
        serials = np.arange(self.drawn, self.drawn + count)
        self.drawn += count
        return np.column_stack([serials, np.ones(count)]), serials % 2


def test_targets_are_uniform_in_the_ball():
    rng = np.random.default_rng(0)
    normals = np.array([nm.random_target(3, rng=rng).normal for _ in range(1500)])
    radii = np.linalg.norm(normals, axis=1)
    assert kstest(radii**3, "uniform").pvalue > FALSE_ALARM
    assert kstest(normals[:, 0] / radii, "uniform", (-1, 2)).pvalue > FALSE_ALARM
    assert kstest(radii**2, "uniform").pvalue < FALSE_ALARM  # The wrong power is noticed.


@settings(max_examples=30)
@given(st.integers(1, 5), st.integers(0, 999))
def test_both_learners_fit_a_table_with_points_near_the_origin(dimension, seed):
    rng = np.random.default_rng(seed)
    target, x = nm.random_target(dimension, rng=rng), rng.integers(-2, 3, (30, dimension))
    x = x[np.abs(x @ target.normal) >= 0.02 * x.any(axis=1)]
    y = target.predict(x)
    for learner in (nm.vaidya_learner, nm.perceptron):
        if len(x):
            search = learner(nm.table_teacher(x, y), dimension)
            assert search.status == "found"
            assert (nm.OriginHalfspace(search.point).predict(x) == y).all()


def test_a_tiny_margin_stalls_only_the_perceptron():
    teacher = nm.table_teacher([[1, 1 + 1e-9], [1, 1 - 1e-9], [2, 3]], [1, 0, 1])
    assert nm.vaidya_learner(teacher, 2).queries < 60
    assert nm.perceptron(teacher, 2, max_queries=2000).status == "iteration limit"


def test_a_cell_of_no_volume_exhausts_the_search():
    teacher = nm.table_teacher([[1, 3], [-1, -3], [3, -1]], [1, 1, 0])
    assert nm.vaidya_learner(teacher, 2, log_volume=-10).status == "volume exhausted"


def test_a_stream_shows_each_example_once_and_stops_on_time():
    teacher = nm.StreamTeacher(Serial(), lambda mistakes: 300 + mistakes)
    answers = []
    while (counterexample := teacher(np.ones(2))) is not None:
        answers.append(-counterexample[0])
    assert answers == list(range(0, 600, 2))
    assert teacher.shown == 600


def test_lemma_1_conversion_rescues_a_learner_whose_last_hypothesis_is_bad():
    inputs, target = spread_gaussian(3), nm.random_target(3, rng=0)

    def fickle(teacher, dimension):
        search = nm.vaidya_learner(teacher, dimension)
        teacher(-search.point)
        return search

    source = nm.SampledExamples(inputs, target, rng=1)
    fit = nm.littlestone(fickle, source, epsilon=0.05, delta=FALSE_ALARM)
    assert gaussian_error(inputs, target, fit.hypothesis.normal) <= 0.05
    assert fit.examples == source.drawn
    assert fit.examples <= theory.conversion_sample_size(fit.queries + 1, 0.05, FALSE_ALARM)


def test_a_learner_that_gives_up_leaves_its_best_hypothesis_and_says_so():
    inputs, target = spread_gaussian(3), nm.random_target(3, rng=0)
    learner = functools.partial(nm.perceptron, max_queries=5)
    fit = nm.littlestone(
        learner, nm.SampledExamples(inputs, target, rng=1), epsilon=0.01, delta=0.1
    )
    assert (fit.status, fit.queries) == ("iteration limit", 5)
    error = gaussian_error(inputs, target, fit.hypothesis.normal)
    allowed = margin(theory.conversion_test_size(5, 0.01, 0.1))
    assert abs(fit.test_error - error) <= allowed < error  # Reporting no error would be caught.


@pytest.mark.parametrize(("size", "draws"), [(3, 3000), (2000, 6000), (50_000, 40_000)])
def test_resampling_repeats_examples_as_uniform_draws_do(size, draws):
    source = Serial()
    sample = nm.Resampled(source, size, draws=draws, rng=0)
    x, y = (
        np.concatenate(p) for p in zip(*[sample.draw(draws // 4) for _ in range(4)], strict=True)
    )
    assert (x[:, 0] % 2 == y).all()
    assert source.drawn <= size
    # One draw changes each count below by at most 2: McDiarmid's inequality.
    allowed = math.sqrt(2 * draws * math.log(2 / FALSE_ALARM))
    repeats = np.bincount(x[:, 0].astype(int), minlength=size)
    for times in range(4):
        assert abs((repeats == times).sum() - size * binom.pmf(times, draws, 1 / size)) <= allowed
    assert abs((x[1:, 0] == x[:-1, 0]).sum() - draws / size) <= allowed
    with pytest.raises(ValueError, match="0 draws are left"):
        sample.draw(1)


def test_theorem_6_algorithm_a_fails_no_more_often_than_epsilon():
    inputs, trials = spread_gaussian(6, 1e-3), 150

    def failures(learn):
        count = 0
        for rng in np.random.default_rng(0).spawn(trials):
            target = nm.random_target(6, rng=rng)
            source = nm.SampledExamples(inputs, target, rng=rng)
            count += gaussian_error(inputs, target, learn(source, rng).hypothesis.normal) > 0.05
            assert source.drawn < theory.algorithm_a_sample_size(6, 0.05) / 4
        return count

    def hasty(source, _rng):
        return nm.littlestone(nm.vaidya_learner, source, epsilon=0.9, delta=0.9)

    allowed = most_failures(trials, 0.05, FALSE_ALARM)
    assert failures(lambda source, rng: nm.algorithm_a(source, epsilon=0.05, rng=rng)) <= allowed
    assert failures(hasty) > allowed


@pytest.mark.parametrize("epsilon", [0.2, 0.02])
def test_algorithm_a_converts_at_half_of_epsilon_with_a_quarter_for_delta(epsilon):
    # Real errors are far below epsilon, so only the arithmetic shows a conversion that is too lax.
    source = nm.SampledExamples(spread_gaussian(3), nm.random_target(3, rng=0), rng=1)
    fit = nm.algorithm_a(source, epsilon=epsilon, rng=2)
    error, delta, mistakes = epsilon / 2, epsilon / 4, fit.queries - 1
    stream = math.ceil(4 * (mistakes + math.log(2 / delta)) / error)
    test = math.ceil(32 * math.log(2 * fit.queries / delta) / error)
    assert (fit.status, fit.examples) == ("found", stream + test)


def test_general_halfspaces_reduce_to_homogeneous_ones():
    inputs, target = Gaussian([5, -3], np.eye(2)), Halfspace([1, 2], -0.5)
    source = nm.Homogenised(nm.SampledExamples(inputs, target, rng=0))
    fit = nm.algorithm_a(source, epsilon=0.02, rng=1)
    assert inputs.disagreement(target, fit.hypothesis.general()).value <= 0.02
    assert nm.OriginHalfspace([1, 1, 2]).general().predict([[1, 1], [1, 0.99]]).tolist() == [1, 0]


def test_labels_that_no_halfspace_gives_end_with_an_honest_status():
    class Stripes:
        def predict(self, x):
            return (x[:, 0] * 10).astype(int) % 2

    source = nm.SampledExamples(Box([0, 0], [1, 1]), Stripes(), rng=0)
    fit = nm.algorithm_a(source, epsilon=0.1, rng=1)
    assert fit.status == "volume exhausted"
    x = Box([0, 0], [1, 1]).nodes().points
    error = np.mean(fit.hypothesis.predict(x) != Stripes().predict(x))
    # It is tested on draws from a sample, and each of the two steps has its margin.
    sizes = theory.algorithm_a_sample_size(2, 0.1), theory.conversion_test_size(1, 0.05, 0.025)
    assert abs(fit.test_error - error) <= sum(map(margin, sizes)) < error


def test_bad_input_names_its_cause():
    class Gaps(Serial):
        def draw(self, count):
            return np.full((count, 2), np.nan), np.zeros(count)

    for source, epsilon, message in [
        (Serial(), 0.3, "below 0.25"),
        (Serial(), 1e-7, "Raise epsilon"),
        (Gaps(), 0.1, "holds nan"),
    ]:
        with pytest.raises(ValueError, match=message):
            nm.algorithm_a(source, epsilon=epsilon, rng=0)
    with pytest.raises(ValueError, match="Homogenised"):
        nm.perceptron(nm.table_teacher([[0, 0]], [0]), 2)
    with pytest.raises(ValueError, match="one label a row"):
        nm.table_teacher([[1, 0], [0, 1]], [1])
