import pickle

import numpy as np
import pytest
from scipy.stats import chi2

from oracles import (
    AdversarialOracle,
    CellQuery,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    SampleOracle,
    TableOracle,
)
from oracles.backends import CountsOracle, CountTable
from oracles.distributions import Atoms, Empirical
from oracles.interface import Partition
from sqlearn.losses.error_bound import error_bound
from tests.fitting.worlds import hide
from tests.likelihood.worlds import Blurred
from tests.margins import most_failures

INPUTS = Gaussian([0, 1, -1], [[1, 0.5, 0], [0.5, 2, 0.3], [0, 0.3, 1]])
TARGET = Halfspace([1, -1, 0.5], -1.2)
NEAR, FAR = Halfspace([1, -0.9, 0.5], -1.1), Halfspace([1, -0.3, 1], -1.2)


def error(hypothesis):
    return INPUTS.disagreement(hypothesis, TARGET).value


def table(rows=30_000, visible=1, seed=0):
    x = INPUTS.sample(rows, rng=seed)
    return hide(x, seed, visible), TARGET.predict(x)


def published():
    x, y = table()
    tables = []
    for i, column in enumerate(x.T):
        partition, shown = Partition((i,), [INPUTS.quantile_edges(i, 12)]), ~np.isnan(column)
        counts = partition.count(column[shown, None], y[shown])
        tables.append(CountTable((i,), partition.edges, counts))
    return CountsOracle(tables, reference=INPUTS.sample(20_000, rng=1))


ORACLES = {
    "exact": (lambda: ExactOracle(INPUTS, TARGET, visible=1), 0.07),
    "hostile": (lambda: AdversarialOracle(ORACLES["exact"][0](), "decoy", decoy=FAR), 0.12),
    "whole": (lambda: ExactOracle(INPUTS, TARGET), 0.03),
    "open-ended": (lambda: SampleOracle(INPUTS, TARGET, visible=1, rng=0), 0.07),
    "known noise": (
        lambda: NoisyOracle(INPUTS, TARGET, 0.3, visible=1, samples=10**7, rng=0),
        0.12,
    ),
    "table": (lambda: TableOracle(*table(), reference=INPUTS.sample(20_000, rng=1)), 0.25),
    "pairs": (lambda: TableOracle(*table(visible=2), reference=INPUTS), 0.25),
    "counts": (published, 0.35),
}


@pytest.mark.parametrize("name", ORACLES)
def test_the_bound_holds_and_is_useful_on_every_kind_of_oracle(name):
    build, useful = ORACLES[name]
    oracle = build()
    assert error(NEAR) <= error_bound(oracle, NEAR, delta=0.01) < useful
    assert error(FAR) <= error_bound(oracle, FAR, delta=0.01) <= 1


@pytest.mark.parametrize("name", ["known noise", "table", "counts"])
def test_a_spent_budget_still_answers_and_costs_nothing(name):
    oracle = ORACLES[name][0]()
    oracle.ask([CellQuery((i,), [[]]) for i in range(3)], share=1)
    spent = oracle.ledger.samples
    assert oracle.remaining == 0
    assert error(NEAR) <= error_bound(oracle, NEAR) < ORACLES[name][1]
    assert oracle.ledger.samples == spent


def test_under_unknown_noise_it_bounds_observed_disagreement_and_says_so():
    noisy = error_bound(ExactOracle(INPUTS, TARGET, rate=0.1, bound=0.2, visible=1), TARGET)
    assert 0.1 <= noisy < 0.4
    assert "observed labels" in noisy.note
    clean = pickle.loads(pickle.dumps(error_bound(ExactOracle(INPUTS, TARGET), TARGET)))
    assert isinstance(clean, float)
    assert "true labels" in clean.note


def test_it_assumes_nothing_about_the_target_or_the_hypothesis():
    class Parity:
        def predict(self, x):
            return (x[:, 0] != x[:, 1]).astype(int)

    class Both:
        def predict(self, x):
            return x.all(axis=1).astype(int)

    square = Atoms([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert error_bound(ExactOracle(square, Parity(), visible=1), Halfspace([1, 1], 0.5)) >= 0.25
    assert error_bound(ExactOracle(square, Parity(), visible=1), Both()) >= 0.75
    assert error_bound(ExactOracle(square, Both(), visible=1), Halfspace([1, 1], 1.5)) < 1e-6


@pytest.mark.parametrize(("threshold", "wrong"), [(1, "positives"), (-1, "negatives")])
def test_a_constant_hypothesis_is_bounded_by_the_other_label(threshold, wrong):
    constant = Halfspace([0, 0, 0], threshold)
    bound = error_bound(ExactOracle(INPUTS, TARGET, visible=1), constant)
    assert bound == pytest.approx(error(constant), abs=2e-3), wrong


def test_a_small_reference_and_a_hypothesis_fitted_on_it_do_not_break_the_bound(monkeypatch):
    """On bits the inequality is tight, so that only the margin for sampling keeps it true."""
    bits, trials = Atoms([[0, 0], [0, 1], [1, 0], [1, 1]]), 60
    rules = Halfspace([1, 0], 0.5), Halfspace([0, 1], 0.5)  # Each errs on a quarter.

    def failures(as_inputs):
        broken = 0
        for seed in range(trials):
            x, reference = np.split(bits.sample(40_060, rng=seed), [40_000])
            oracle = TableOracle(hide(x, seed), x.all(axis=1), reference=as_inputs(reference))
            broken += min(error_bound(oracle, rule) for rule in rules) < 0.25
        return broken

    allowed = most_failures(trials, 0.05, 1e-6)
    assert failures(Empirical) <= allowed
    monkeypatch.setattr("sqlearn.losses.error_bound.margins_differ", lambda *_, **__: False)
    assert failures(Atoms) > allowed, "taking the reference as exact must be caught"


def always_negative(dimension, wrap=lambda oracle: oracle):
    """The bound for a rule of 0 where 300 of 1,000 labels are 1. It is a bound on that share."""
    table = CountTable((0,), [[0.5]], [[350, 150], [350, 150]])
    oracle = CountsOracle([table], reference=Atoms([[0] * dimension, [1] * dimension]))
    return error_bound(wrap(oracle), Halfspace(np.zeros(dimension), 1), delta=0.05)


@pytest.mark.parametrize("dimension", [1, 10, 40])
def test_the_margin_is_scheffes_for_all_the_weights(dimension):
    square = chi2.isf(0.99 * 0.05, dimension + 2)
    margin = np.sqrt(square * 0.3 * 0.7 / 1000) + square / (2 * 1000)
    assert always_negative(dimension) == pytest.approx(0.3 + margin)


def test_declared_noise_adds_its_variance_to_the_margin():
    class NoDraw:
        def normal(self, mean, _):
            return mean

    square, added = chi2.isf(0.99 * 0.05, 3), 2 * 0.02**2 * (0.3**2 + 0.7**2)
    margin = np.sqrt(square * (0.3 * 0.7 / 1000 + added)) + square / (2 * 1000)
    bound = always_negative(1, lambda oracle: Blurred(oracle, 0.02, NoDraw()))
    assert bound == pytest.approx(0.3 + margin)


def test_added_noise_is_no_mismatch_and_the_bound_holds():
    """Each trial loses its bound with chance 2e-3, and has a wrong one with chance 1e-3."""
    oracle, rng = ORACLES["table"][0](), np.random.default_rng(0)
    bounds = [error_bound(Blurred(oracle, 0.002, rng), NEAR, 1e-3) for _ in range(10)]
    assert sum(not error(NEAR) <= b < 0.5 for b in bounds) <= most_failures(10, 3e-3, 1e-4)
    assert error_bound(Blurred(oracle, 0.002, rng, declared=False), NEAR).withheld


def test_three_classes_are_refused():
    x, _ = table(300)
    with pytest.raises(ValueError, match="error_bound is for two classes"):
        error_bound(TableOracle(x, np.arange(300) % 3, reference=INPUTS), NEAR)


def test_more_confidence_costs_more_and_delta_is_checked():
    oracle = ORACLES["table"][0]()
    assert error_bound(oracle, NEAR, delta=0.5) < error_bound(oracle, NEAR, delta=1e-6)
    with pytest.raises(ValueError, match="delta=0"):
        error_bound(oracle, NEAR, delta=0)
