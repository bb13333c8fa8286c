import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sqlearn import banzhaf_swings, from_chow, from_swings
from tests.chow.games import BODIES, ELECTORAL_COLLEGE, chow_of, cube, threshold_functions

votes = st.lists(st.integers(0, 12), min_size=1, max_size=9)


def test_every_threshold_function_of_four_inputs():
    x, functions = cube(4), threshold_functions(4)
    assert len(functions) == 1882
    for labels in functions:
        halfspace = from_chow(chow_of(labels, x))
        assert halfspace.distance == 0
        assert (halfspace.predict(x) == labels).all()


@pytest.mark.parametrize("dimension", [1, 7, 12, 17])
@pytest.mark.parametrize("growth", [1, 1.6])
def test_random_functions_are_recovered_with_no_point_on_the_boundary(dimension, growth):
    rng, x = np.random.default_rng(dimension), cube(dimension)
    labels = x @ (rng.standard_normal(dimension) * growth ** np.arange(dimension)) > rng.normal()
    halfspace = from_chow(chow_of(labels, x))
    assert (halfspace.margin(x) * np.where(labels, 1, -1) >= 1).all()


@settings(max_examples=25)
@given(st.integers(1, 7), st.sampled_from([1e-6, 1e-3, 0.1]), st.integers(0, 999))
def test_approximate_parameters_give_a_function_as_near_and_its_true_distance(size, blur, seed):
    rng, x = np.random.default_rng(seed), cube(size)
    error = blur * rng.standard_normal(size + 1)
    chow = chow_of(x @ rng.standard_normal(size) > rng.normal(), x) + error
    halfspace = from_chow(chow)
    reached = np.linalg.norm(chow_of(halfspace.predict(x), x) - chow)
    assert halfspace.distance == pytest.approx(reached)
    assert reached <= 2 * np.linalg.norm(error)


def test_parity_is_no_threshold_function():
    assert from_chow(chow_of(cube(3).prod(axis=1) > 0, cube(3))).distance > 0.8


@given(votes, st.integers(0, 60), st.sampled_from([1, 10**6]))
def test_both_ways_of_counting_agree_with_listing_coalitions(weights, quota, unit):
    members = cube(len(weights)) > 0
    sums = (members @ weights)[:, None]
    listed = (members & (sums >= quota) & (sums - weights < quota)).sum(axis=0)
    assert banzhaf_swings([unit * w for w in weights], unit * quota) == tuple(listed)


@given(votes, st.integers(1, 60))
def test_the_swings_of_any_body_are_met_exactly(weights, quota):
    swings = banzhaf_swings(weights, quota)
    body = from_swings(swings)
    assert banzhaf_swings(body.weights, body.quota) == body.swings == swings
    assert body.distance == 0
    assert 2 * body.quota > sum(body.weights)


@pytest.mark.parametrize("name", BODIES)
def test_published_bodies_get_back_their_winning_coalitions(name):
    quota, weights, swings = BODIES[name]
    assert banzhaf_swings(weights, quota) == tuple(swings)
    body, members = from_swings(swings), cube(len(weights)) > 0
    assert ((members @ body.weights >= body.quota) == (members @ weights >= quota)).all()


def test_the_electoral_college_gets_back_its_votes():
    quota, weights, swings = ELECTORAL_COLLEGE
    body = from_swings(swings)
    assert (body.quota, list(body.weights), list(body.swings)) == (quota, weights, swings)


def test_too_many_distinct_weights_to_list_are_still_recovered():
    swings = banzhaf_swings(range(1, 37), 400)
    assert from_swings(swings).swings == swings


def test_swings_too_large_for_doubles_stay_exact():
    weights = [1] * 50 + [2] * 30 + [5] * 20
    swings = banzhaf_swings(weights, 150)
    assert max(swings) > 2**53
    assert banzhaf_swings([10**9 * w for w in weights], 150 * 10**9) == swings
    assert from_swings(swings).weights == tuple(weights)


@pytest.mark.parametrize("swings", [[4, 4, 1], [3, 2, 1, 1]])
def test_impossible_swings_report_what_was_reached(swings):
    body = from_swings(swings)
    gap = np.linalg.norm(np.subtract(banzhaf_swings(body.weights, body.quota), swings))
    assert body.distance == pytest.approx(gap / 2 ** (len(swings) - 1))
    assert 0 < body.distance < 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: from_chow([]), "must hold E f"),
        (lambda: from_chow([0, np.nan]), "finite"),
        (lambda: from_chow([0, 4, 4, 4]), "Divide sums"),
        (lambda: from_chow(np.zeros(202)), "at most 200"),
        (lambda: from_swings([0.5, 0.5]), r"swings\[0\]=0.5"),
        (lambda: from_swings([5, 1, 1]), "only 4 coalitions"),
        (lambda: banzhaf_swings([1, -1], 1), r"weights\[1\]=-1"),
        (lambda: banzhaf_swings(range(10**6, 10**6 + 40), 1), "coarser unit"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
