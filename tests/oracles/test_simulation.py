"""Multinomial answers must have the distribution of drawn rows."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from oracles import (
    BooleanCube,
    CellQuery,
    Correction,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    Term,
    UnanswerableQuery,
    UniformFlips,
    World,
)
from oracles.noise.correction import relabelled

INPUTS = Gaussian.correlated(2, 0.6)
RUNS, SAMPLES = 250, 400
FALSE_ALARM = 1e-7  # For each comparison of two samples; the tests make under 100.
FIRST, SECOND = CellQuery((0,), [[0.0]]), CellQuery((0,), [[-0.5, 1.0]])


def statistics(first, second):
    """Single counts, and a difference whose spread shows how two rounds depend on each other."""
    return first.sum(), first[0, 1], second[1, 0], second[:, 1].sum() - first[1, 1]


def simulated(target, rate, fresh_second_round=False):
    for rng in np.random.default_rng(0).spawn(RUNS):
        oracles = [
            NoisyOracle(INPUTS, target, rate, bound=0.49, visible=1, samples=SAMPLES, rng=rng)
            for _ in range(1 + fresh_second_round)
        ]
        answers = oracles[0].ask([FIRST])[0], oracles[-1].ask([SECOND])[0]
        yield statistics(*(np.round(a.frequencies * a.effective_size) for a in answers))


def drawn(target, rate):
    for rng in np.random.default_rng(1).spawn(RUNS):
        x, y = World(INPUTS, target).sample(SAMPLES, rng=rng)
        shown, y = rng.integers(2, size=SAMPLES) == 0, y ^ (rng.random(SAMPLES) < rate)
        yield statistics(*(q.partition.count(x[shown, :1], y[shown]) for q in (FIRST, SECOND)))


def least_p_value(first, second):
    """Of tests for location and for spread."""
    a, b = np.array(list(first)), np.array(list(second))
    centre = np.vstack([a, b]).mean(axis=0)
    pairs = (a, b), (np.abs(a - centre), np.abs(b - centre))
    return min(stats.mannwhitneyu(*pair).pvalue.min() for pair in pairs)


@settings(max_examples=4)
@given(angle=st.floats(0, 6), threshold=st.floats(-1, 1), rate=st.floats(0, 0.45))
def test_multinomial_counts_are_distributed_as_rows(angle, threshold, rate):
    target = Halfspace([np.cos(angle), np.sin(angle)], threshold)
    assert least_p_value(simulated(target, rate), drawn(target, rate)) > FALSE_ALARM


@pytest.mark.parametrize(("rate", "fresh"), [(0.15, False), (0.1, True)])
def test_a_wrong_rate_or_a_redrawn_sample_is_caught(rate, fresh):
    target = Halfspace([1, 0.2])
    assert least_p_value(simulated(target, rate, fresh), drawn(target, 0.1)) < FALSE_ALARM


@given(rate=st.floats(0, 0.499), values=st.lists(st.floats(-2, 3), min_size=4, max_size=4))
def test_the_correction_is_unbiased_and_as_narrow_as_it_can_be(rate, values):
    table, transition = np.reshape(values, (2, 2)), UniformFlips(rate).transition
    term = Term(lambda x, y: table[y], (0,), (-2, 3))
    corrected = Correction(transition).term(term)
    x, y = np.zeros((2, 1)), np.arange(2)
    assert np.allclose(relabelled(corrected, transition)(x, y), table, atol=1e-8)
    assert np.ptp(corrected.bounds) == pytest.approx(5 / (1 - 2 * rate))


@pytest.mark.parametrize("visible", [1, 2, None])
def test_a_huge_budget_gives_answers_to_match(visible):
    inputs, target = Gaussian.correlated(3, 0.6), Halfspace([1, -2, 1], 0.3)
    queries = [CellQuery((i,), [[-1, 0, 1]]) for i in range(3)]
    oracle = NoisyOracle(inputs, target, 0.3, visible=visible, samples=10**12, rng=0)
    for answer, truth in zip(
        oracle.ask(queries), ExactOracle(inputs, target).ask(queries), strict=True
    ):
        assert np.abs(answer.value - truth.value).max() <= answer.tolerance < 2e-5
    assert oracle.ledger.samples == 10**12


@pytest.mark.parametrize("inputs", [INPUTS, BooleanCube(2)])
def test_whole_examples_show_no_coordinate_alone(inputs):
    oracle = NoisyOracle(inputs, Halfspace([1, 1]), 0.1, samples=10**12, rng=0)
    with pytest.raises(UnanswerableQuery, match="alone"):
        oracle.ask([CellQuery((0,), [[0.5]], alone=True)])


@pytest.mark.parametrize("others", [np.eye(3)[:2], [[0.7, 0.1, 0.2], [0.1, 0.6, 0.3]]])
def test_flips_that_make_a_class_a_blend_of_others_cannot_be_undone(others):
    """The second matrix is singular only up to rounding."""
    with pytest.raises(ValueError, match="look alike"):
        Correction(np.vstack([others, np.dot([0.3, 0.7], others)]))
