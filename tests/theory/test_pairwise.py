import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from oracles import (
    Box,
    CountsOracle,
    CountTable,
    ExactOracle,
    Gaussian,
    Halfspace,
    Mixture,
    NoisyOracle,
    SampleOracle,
    TableOracle,
    World,
)
from sqlearn import theory
from sqlearn.learners.pairwise import PairwiseLearner
from tests.margins import FALSE_ALARM, margin
from tests.theory.search import atoms, gaussians, pairs_on

METHODS = ["likelihood", "means"]
INPUTS = Gaussian.correlated(2, 0.5)
PAIR = Halfspace([1, -1], 0.2), Halfspace([1, 1], -0.3)


def finite_or_not(dimension):
    both = st.tuples(atoms(dimension), gaussians(dimension))
    return atoms(dimension) | gaussians(dimension) | both.map(Mixture)


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=25)
@given(case=pairs_on(finite_or_not), swapped=st.booleans(), bound=st.sampled_from([None, 0.4]))
def test_any_two_that_differ_are_told_apart(method, case, swapped, bound):
    inputs, *pair = case
    assume(theory.disagreement(inputs, *pair) > 0.1)
    oracle = ExactOracle(inputs, pair[swapped], rate=0.2, bound=bound, visible=1)
    fit = PairwiseLearner(pair, method=method).learn(oracle)
    assert fit.hypothesis is pair[swapped]
    assert fit.guaranteed or bound


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("target", PAIR)
@pytest.mark.parametrize("noise", [{"rate": 0}, {"rate": 0.3}, {"rate": 0.3, "bound": 0.35}])
def test_an_open_ended_oracle_earns_the_guarantee_in_one_round(method, target, noise):
    oracle = NoisyOracle(INPUTS, target, visible=1, delta=FALSE_ALARM, rng=0, **noise)
    fit = PairwiseLearner(PAIR, method=method).learn(oracle)
    assert (fit.hypothesis, fit.guaranteed, oracle.ledger.rounds) == (target, True, 1)


def test_means_stay_within_theorem_10s_size():
    oracle = SampleOracle(INPUTS, PAIR[0], visible=1, delta=FALSE_ALARM, rng=0)
    assert PairwiseLearner(PAIR, method="means").learn(oracle).guaranteed
    error, kappa = theory.disagreement(INPUTS, *PAIR), theory.kappa(INPUTS).value
    assert oracle.ledger.samples <= theory.pairwise_sample_size(error, FALSE_ALARM, kappa)


def test_likelihood_meets_the_best_average_error_of_example_2():
    worlds, samples, runs = theory.parallel_segments(0.01), 100, 600
    learner, rng = PairwiseLearner([w.target for w in worlds]), np.random.default_rng(0)
    wrong = [
        learner.learn(
            SampleOracle(w.inputs, w.target, visible=1, samples=samples, rng=rng)
        ).hypothesis
        != w.target
        for w in worlds * (runs // 2)
    ]
    best = theory.summed_error_lower_bound(0.01 / 0.99, samples) / 2
    # A guess would be caught.
    assert abs(np.mean(wrong) - best) <= margin(runs) < (1 / 2 - best) / 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("target", PAIR)
def test_a_table_is_enough(method, target):
    x, y = World(INPUTS, target).sample(40_000, rng=0)
    x[np.arange(len(x)), np.arange(len(x)) % 2] = np.nan
    learner, reference = PairwiseLearner(PAIR, method=method), INPUTS.sample(40_000, rng=1)
    unmodelled, bounded = (
        learner.learn(TableOracle(x, y, reference=reference, bound=bound, delta=FALSE_ALARM, rng=0))
        for bound in (None, 0.1)
    )
    assert (unmodelled.hypothesis, unmodelled.guaranteed) == (target, False)
    assert (bounded.hypothesis, bounded.guaranteed) == (target, True)


@pytest.mark.parametrize("target", PAIR)
def test_published_counts_of_one_coordinate_are_enough(target):
    x, y = World(INPUTS, target).sample(20_000, rng=0)
    counts = np.histogram2d(x[:, 1], y, [[-9, -1, 0, 1, 9], [0, 0.5, 1]])[0]
    tables = [CountTable((1,), [[-1, 0, 1]], counts)]
    oracle = CountsOracle(tables, reference=INPUTS, bound=0.0, delta=FALSE_ALARM)
    fit = PairwiseLearner(PAIR).learn(oracle)
    assert (fit.hypothesis, fit.guaranteed) == (target, True)


@pytest.mark.parametrize("method", METHODS)
def test_no_guarantee_is_claimed_that_was_not_earned(method):
    def outcome(pair, oracle):
        fit = PairwiseLearner(pair, method=method).learn(oracle)
        assert not fit.guaranteed
        return fit.status, fit.note

    starved = SampleOracle(INPUTS, PAIR[0], visible=1, samples=30, rng=0)
    assert outcome(PAIR, starved)[0] == "budget exhausted"
    same = SampleOracle(INPUTS, PAIR[0], visible=1, rng=0)
    assert outcome([PAIR[0]] * 2, same)[0] == "precision limit"
    assert same.ledger.samples < 10_000
    assert "both" in outcome(PAIR, ExactOracle(INPUTS, Halfspace([-1, 0], 1)))[1]


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="two halfspaces"):
        PairwiseLearner(PAIR[:1])
    with pytest.raises(ValueError, match="method='votes'"):
        PairwiseLearner(PAIR, method="votes")
    with pytest.raises(ValueError, match="1 coordinates"):
        PairwiseLearner(PAIR).learn(ExactOracle(Box([0], [1]), Halfspace([1])))
