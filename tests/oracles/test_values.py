"""Matrices, bounds by entry, gaps, covariances, conditional means and sizing by variance."""

import numpy as np
import pytest
from scipy import stats

from oracles import (
    Atoms,
    CellQuery,
    ClassFlips,
    ExactOracle,
    FragmentQuery,
    Gaussian,
    Halfspace,
    NoisyOracle,
    Outer,
    Query,
    SampleOracle,
    TableOracle,
    World,
    conditional_mean,
)
from tests.margins import FALSE_ALARM

INPUTS, TARGET = Gaussian.correlated(3, 0.5), Halfspace([1, -2, 0.5], 0.3)
X, Y = World(INPUTS, TARGET).sample(3000, rng=0)
ORACLES = {
    "exact": lambda: ExactOracle(INPUTS, TARGET),
    "sampled": lambda: SampleOracle(INPUTS, TARGET, rng=0),
    "noise undone": lambda: NoisyOracle(INPUTS, TARGET, model=ClassFlips(0.1, 0.2), rng=0),
}


def on_table(query):
    return TableOracle(X, Y).ask([query])[0]


@pytest.mark.parametrize("make", ORACLES.values(), ids=ORACLES)
def test_a_matrix_with_bounds_by_entry(make):
    scale = np.array([[1, 0.01, 0.01]] * 2)

    def signs(x, y):
        return Outer(np.sign(x[:, :2]), np.sign(x) * scale[0])

    [answer] = make().ask([Query(signs, tolerance=0.05, bounds=(-scale, scale))])
    truth = 2 / np.pi * np.arcsin(INPUTS.cov[:2]) * scale
    assert (np.abs(answer.value - truth) <= answer.tolerances).all()


def test_a_narrow_entry_gets_a_tolerance_of_its_own_and_is_held_to_its_bounds():
    def pair(x, y):
        return np.column_stack([y, y / 100])

    wide, narrow = on_table(Query(pair, bounds=(0, [1, 0.01]))).tolerances
    assert narrow == pytest.approx(wide / 100)
    with pytest.raises(ValueError, match=r"0\.01 in entry 1, outside bounds=\(0\.0, 0\.005\)"):
        on_table(Query(pair, bounds=(0, [1, 0.005])))
    with pytest.raises(ValueError, match="a low and a high for each entry"):
        on_table(Query(pair, bounds=(0, [1, 1, 1])))


def test_factors_give_the_mean_of_their_matrices_and_no_smaller_a_tolerance():
    def factors(x, y):
        return Outer(x * y[:, None], 1 / (1 + np.abs(x).sum(axis=1)))

    factored = on_table(Query(factors, bounds=(-1, 1)))
    dense = on_table(Query(lambda x, y: np.asarray(factors(x, y)), bounds=(-1, 1)))
    assert factored.value == pytest.approx(dense.value)
    assert (factored.tolerances >= dense.tolerances).all()
    with pytest.raises(ValueError, match="outside bounds"):
        on_table(Query(factors, bounds=(-0.5, 0.5)))


@pytest.mark.parametrize("function", [lambda x, y: x, lambda x, y: Outer(x, np.ones(len(x)))])
def test_a_norm_shortens_long_values_only(function):
    lengths = np.maximum(np.linalg.norm(X, axis=1, keepdims=True) / 2, 1)
    assert on_table(Query(function, norm=2)).value.ravel() == pytest.approx((X / lengths).mean(0))


@pytest.mark.parametrize("kind", [ExactOracle, SampleOracle])
@pytest.mark.parametrize("visible", [1, 2, 3])
def test_a_query_with_gaps_sees_each_example_as_it_is_shown(kind, visible):
    options = {"rng": 0} if kind is SampleOracle else {}
    query = Query(lambda x, y: x > 0, tolerance=0.02, gaps=True)
    [answer] = kind(INPUTS, TARGET, visible=visible, **options).ask([query])
    assert np.abs(answer.value - visible / 6).max() <= answer.tolerance


def test_a_table_declares_the_covariance_of_its_means():
    answer = on_table(Query(lambda x, y: x, bounds=(-9, 9)))
    assert answer.covariance == pytest.approx(np.cov(X.T) / len(X))
    cuts = np.linspace(-1, 1, 40)  # Too many for more than variances, and highly correlated.
    many = on_table(Query(lambda x, y: x[:, :1] > cuts))
    actual = np.cov((X[:, :1] > cuts).T) / len(X)
    assert many.variance == pytest.approx(actual.diagonal())
    assert np.linalg.eigvalsh(many.covariance - actual).min() >= 0


def test_cells_declare_the_covariance_that_their_indicators_have():
    cells = CellQuery((0, 1), [[0.0], [0.5]])
    [term] = cells.terms(3)
    oracle = NoisyOracle(INPUTS, TARGET, model=ClassFlips(0.1, 0.3), samples=3000, rng=0)
    counted, averaged = oracle.ask([cells, Query(term, term.focus)])
    assert counted.covariance == pytest.approx(averaged.covariance * 2999 / 3000)
    assert counted.variance.ravel() == pytest.approx(counted.covariance.diagonal())


@pytest.mark.parametrize(("factor", "honest"), [(1, True), (0.5, False)])
def test_answers_on_fragments_vary_no_more_than_declared(factor, honest):
    query = FragmentQuery(lambda focus, x, y: (x[:, 0] > 0) == y)
    answers = [
        SampleOracle(INPUTS, TARGET, visible=1, samples=400, rng=seed).ask([query])[0]
        for seed in range(600)
    ]
    declared = factor * np.mean([answer.variance for answer in answers])
    statistic = 600 * np.var([answer.value for answer in answers]) / declared
    assert (stats.chi2.sf(statistic, 599) > FALSE_ALARM) == honest


@pytest.mark.parametrize("kind", ["function", "cells"])
def test_a_rare_event_takes_few_examples(kind):
    oracle = SampleOracle(Atoms([[0.0], [1.0]], [0.999, 0.001]), Halfspace([1], 0.5), rng=0)
    query = Query(lambda x, y: y, tolerance=5e-4)
    [answer] = oracle.ask([query if kind == "function" else CellQuery((0,), [[]], 5e-4)])
    assert abs(np.ravel(answer.value)[-1] - 0.001) <= answer.tolerance <= 5e-4
    assert answer.samples == oracle.ledger.samples < 500_000


def test_a_pilot_that_misleads_costs_examples_but_not_the_tolerance(monkeypatch):
    monkeypatch.setattr("oracles.backends.sampling._PILOT_MARGIN", -20)
    [answer] = SampleOracle(INPUTS, TARGET, rng=0).ask([Query(lambda x, y: y, tolerance=0.005)])
    assert answer.tolerance <= 0.005
    assert answer.samples > 1.1 * answer.effective_size


@pytest.mark.parametrize("make", ORACLES.values(), ids=ORACLES)
def test_a_conditional_mean_reaches_its_tolerance(make):
    query = Query(lambda x, y: 3 + 2 * (x[:, 0] > 1.5), (0,), tolerance=0.2, bounds=(3, 5))
    answer = conditional_mean(make(), query, given=lambda x, y: x[:, 0] > 1)
    truth = 3 + 2 * stats.norm.sf(1.5) / stats.norm.sf(1)
    assert abs(answer.value - truth) <= answer.tolerance <= 0.2


def test_the_tolerance_of_a_conditional_mean_is_the_two_errors_over_the_chance():
    def given(x, y):
        return x[:, 0] > 0

    answer = conditional_mean(TableOracle(X, Y), Query(lambda x, y: y), given)
    parts = [Query(lambda x, y: (2 * y - 1) * given(x, y), bounds=(-1, 1)), Query(given)]
    joint, event = TableOracle(X, Y).ask(parts)
    assert answer.value == pytest.approx(Y[X[:, 0] > 0].mean())
    assert answer.tolerance == pytest.approx((joint.tolerance + event.tolerance) / event.value / 2)
    never = conditional_mean(TableOracle(X, Y), Query(lambda x, y: y), lambda x, y: x[:, 0] > 99)
    assert (never.value, never.tolerance) == (0.5, 0.5)
