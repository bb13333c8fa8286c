"""Query families: every round from all the rows, at the price of one union bound."""

import math

import numpy as np
import pytest

from oracles import (
    CellQuery,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    Query,
    QueryFamily,
    SampleOracle,
    TableOracle,
    UnanswerableQuery,
    World,
)

INPUTS, TARGET = Gaussian.correlated(3, 0.5), Halfspace([1, -2, 0.5])
X, Y = World(INPUTS, TARGET).sample(4000, rng=0)
RIGHT = QueryFamily(lambda w, x, y: (x @ w > 0) == y, parameters=3)
BUDGETS = {
    "table": lambda: TableOracle(X, Y, rng=0),
    "simulated": lambda: SampleOracle(INPUTS, TARGET, samples=4000, rng=0),
    "noise undone": lambda: NoisyOracle(INPUTS, TARGET, 0.1, samples=4000, rng=0),
}
on_every_budget = pytest.mark.parametrize("make", BUDGETS.values(), ids=BUDGETS)


@on_every_budget
def test_every_round_uses_all_the_rows(make):
    oracle, exact = make(), ExactOracle(INPUTS, TARGET)
    for w in np.random.default_rng(0).normal(size=(5, 3)):
        [answer], [truth] = (each.ask([RIGHT.at(w)]) for each in (oracle, exact))
        assert answer.samples == answer.effective_size == 4000
        assert abs(answer.value - truth.value) <= answer.tolerance + truth.tolerance < 0.15
    assert (oracle.ledger.samples, oracle.ledger.rounds) == (4000, 5)


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_the_tolerance_pays_for_every_member_however_late_the_round(bits):
    coin = QueryFamily(lambda w, x, y: x[:, 0] > w[0], parameters=3, bits=bits)
    oracle = TableOracle(X, Y, delta=0.01)
    # The first round has half of delta. Rounds get half of that, and each inequality a half.
    choices = 2 ** (3 * bits) * 3 * 4000  # Members, in three labellings, on any number of rows.
    expected = math.sqrt(math.log(2 * choices / (0.01 / 8)) / (2 * 4000))
    for _ in range(3):
        assert oracle.ask([coin.at(np.zeros(3))])[0].tolerance == pytest.approx(expected)


def test_the_promise_survives_a_member_fitted_to_the_answers():
    rng, dimension = np.random.default_rng(0), 300
    x, y = rng.choice([-1.0, 1.0], (1000, dimension)), rng.integers(2, size=1000)
    right = QueryFamily(lambda w, x, y: (x @ w > 0) == y, parameters=dimension)
    oracle = TableOracle(x, y)
    each = oracle.ask([right.at(axis) for axis in np.eye(dimension)])
    [fitted] = oracle.ask([right.at([answer.value - 0.5 for answer in each])])
    [unpaid] = TableOracle(x, y).ask([Query(lambda x, y: y)])
    assert unpaid.tolerance < fitted.value - 0.5 <= fitted.tolerance


@on_every_budget
def test_rows_are_bound_to_the_families_that_first_spend_them(make):
    oracle, other = make(), QueryFamily(lambda w, x, y: y, parameters=0)
    oracle.ask([RIGHT.at([1, 0, 0])], share=0.25)
    assert oracle.ask([RIGHT.at([0, 1, 0])])[0].samples == 1000
    first, second = answers = oracle.ask([RIGHT.at([0, 0, 1]), other.at([])])
    assert (first.samples, second.samples, answers.shared_rows[0, 1]) == (4000, 3000, 3000)
    twin = QueryFamily(RIGHT.function, parameters=3).at([1, 0, 0])
    assert [oracle.can_answer(q) for q in (twin, other.at([]))] == [False, True]
    with pytest.raises(UnanswerableQuery, match="families of the round that spent them"):
        oracle.ask([twin])
    assert oracle.ask([CellQuery((0,), [[0.0]])])[0].samples == 4000


def test_a_tolerance_binds_only_the_rows_that_it_needs():
    oracle = SampleOracle(INPUTS, TARGET, samples=10**12, rng=0)
    spent = [oracle.ask([RIGHT.at([1, 0, k], t)]).samples for k, t in enumerate([0.1, 0.1, 0.05])]
    assert 0 == spent[1] < spent[0] < spent[2] < 30_000


def test_a_function_that_changes_between_rounds_is_refused():
    cut = [0.0]
    family, oracle = QueryFamily(lambda w, x, y: x[:, 0] > cut[0], 1), TableOracle(X, Y)
    oracle.ask([family.at([0])])
    cut[0] = 1.0
    with pytest.raises(ValueError, match="put everything that changes in w"):
        oracle.ask([family.at([0])])


def test_parameters_are_rounded_and_checked():
    assert RIGHT.at([0.1, 0, 0]).w[0] == float(np.float32(0.1))
    for w, message in ([1, 2], "parameters=3"), ([1, 2, np.nan], "nan"), ([1e39, 0, 0], "32 bits"):
        with pytest.raises(ValueError, match=message):
            RIGHT.at(w)
    with pytest.raises(TypeError, match=r"family\.at"):
        TableOracle(X, Y).ask([RIGHT])
