import itertools
import math

import numpy as np
import pytest
from hypothesis import strategies as st

from sqlearn.testing import check_bound
from sqlearn.testing.means import Draw, MeanTest, log_wealth

SIZES = st.integers(2, 6)


def squared_error(factor):
    """The mean of n fair signs has variance exactly 1 / n."""
    return lambda n, rng: ((2 * rng.binomial(n, 0.5) / n - 1) ** 2, factor / n)


def test_a_bound_that_is_met_with_equality_passes_and_says_what_it_would_catch():
    summary = check_bound(squared_error(1), expectation=(0, 1), n=SIZES, examples=5)
    assert summary.detectable == pytest.approx(0.1)
    assert "a mean 10.0% or more past the bound" in repr(summary)


def test_a_mean_a_fifth_too_high_is_caught():
    with pytest.raises(AssertionError, match="claims a mean of at most"):
        check_bound(squared_error(1 / 1.2), expectation=(0, 1), n=3, examples=1)


def test_without_an_upper_end_it_can_refute_but_states_no_power():
    def claim(bound, rng):
        return rng.exponential(), bound

    options = {"expectation": (0, math.inf), "examples": 1}
    assert check_bound(claim, bound=1, **options).detectable is None
    with pytest.raises(AssertionError, match="the mean was"):
        check_bound(claim, bound=0.5, **options)


def test_a_true_claim_makes_every_bet_fair():
    values, chances = np.array([0, 0.5, 7]), np.array([0.5, 0.4, 0.1])
    gains = values / (values @ chances) - 1
    paths = map(list, itertools.product(range(3), repeat=4))
    wealth = sum(chances[path].prod() * np.exp(log_wealth(gains[path])) for path in paths)
    assert wealth == pytest.approx(1)


def test_a_rare_large_value_is_not_cleared_by_runs_that_never_show_it():
    outcome = MeanTest(0, 1e6).decide(lambda: Draw(0, 1, 0), 1e-6, 20)
    assert (outcome.problem, outcome.detectable) == ("", None)


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (lambda rng: (rng.normal(), 1), "outside expectation"),
        (lambda rng: (0, rng.random()), "Only the first side"),
        (lambda rng: (0, -1), "a mean of at most -1"),
    ],
)
def test_a_claim_that_breaks_its_terms_fails(claim, message):
    with pytest.raises(AssertionError, match=message):
        check_bound(claim, expectation=(0, 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expectation": True}, "must be the range"),
        ({"expectation": (-math.inf, 0)}, "finite"),
        ({"expectation": (0, 1), "delta": 0.1}, "leave out"),
    ],
)
def test_bad_terms_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        check_bound(lambda rng: (0, 1), **options)
