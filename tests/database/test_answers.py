"""SQL gives the answers that the same rows give in memory."""

import duckdb
import numpy as np
import pytest
from scipy.special import erf, expit

from oracles import (
    CellQuery,
    FragmentQuery,
    Outer,
    PrivateOracle,
    Query,
    QueryFamily,
    ReusableOracle,
    World,
)
from oracles.backends.database import statements
from sqlearn import GradientLearner, LikelihoodLearner, RobustLearner
from sqlearn.testing import check_oracle
from tests.database.tables import opened, rows, store, streamed, twins
from tests.margins import margin

W = np.array([0.5, -1.0, 2.0])
WIDE = (-1e9, 1e9)


def in_place(x, y):
    x *= 2
    x[:, 1] = y
    x[:, 2:] += 1
    return x


def by_cell(x, y):
    cells = np.searchsorted([-1.0, 0.0, 0.5], x[:, 0])[:, None] == np.arange(5)
    return Outer(np.column_stack([x, np.ones(len(y))]), np.column_stack([cells, y]))


TRACED = [
    Query(lambda x, y: (x @ W > 0) == y),
    Query(lambda x, y: 0.25),
    Query(lambda x, y: (x[:, 0] > 0) + (x[:, 1] > 0), (2, 0)),
    Query(lambda x, y: ~(x > 0).all(axis=1) ^ (y != 0) | (x[:, 0] <= -1), (0, 1)),
    Query(lambda x, y: 2 + expit(x[:, 0]) * y, (1,), bounds=(1, 3)),
    Query(lambda x, y: np.clip(x, -1, [1, 2, 3]), bounds=(-1, [1, 2, 3])),
    Query(lambda x, y: np.logaddexp(0, x @ W) - np.sign(x[:, 0]) * x.max(axis=1), bounds=WIDE),
    Query(lambda x, y: np.where(x > 0, np.sqrt(np.abs(x)), x**3) / (1 + y[:, None]), bounds=WIDE),
    Query(lambda x, y: np.tanh(x @ np.outer(W, np.arange(30) / 30)), bounds=(-1, 1)),
    Query(lambda x, y: x[:, :, None] * np.floor(x)[:, None, :2], bounds=WIDE),
    Query(lambda x, y: x * (2 * y - 1)[:, None], norm=1.5),
    Query(lambda x, y: Outer(x, x * np.exp(-np.square(x).mean(axis=1))[:, None]), bounds=WIDE),
    Query(lambda x, y: Outer(x, np.column_stack([x, y])), norm=2),
    Query(lambda x, y: Outer(np.tanh(x), y), bounds=(-1, 1)),
    Query(in_place, bounds=WIDE),
    Query(by_cell, bounds=WIDE),
    CellQuery((0,), [np.linspace(-2, 2, 9)]),
    CellQuery((2, 1), [[0.0], [-1.0, 1.0]]),
    CellQuery((1,), [[]]),
]
STREAMED = {
    "np.erf": Query(lambda x, y: erf(x), bounds=(-1, 1)),
    "real array": Query(lambda x, y: np.array([0.2, 0.7])[y]),
    "several foci": FragmentQuery(lambda focus, x, y: (x[:, 0] > 0) == y),
    "reads gaps": Query(lambda x, y: np.isnan(x), gaps=True),
    "edges": CellQuery((0,), [np.linspace(-3, 3, 20_000)]),
}


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.effective_size == pytest.approx(theirs.effective_size)
        for name in ("value", "tolerance", "variance"):
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-7, 1e-12)
    np.testing.assert_allclose(found.shared_rows, expected.shared_rows)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_plain_numpy_and_cells_run_as_sql(connect, gaps):
    database, table = twins(connect(), *rows(gaps=gaps))
    queries = TRACED + [CellQuery((0,), [[0.0]], alone=True)] * bool(gaps)
    assert list(database.views) == list(table.views)
    assert_same(database.ask(queries), table.ask(queries))
    assert not streamed(database)
    assert any(p.kind == "sums" and "GROUPING SETS" in p.sql for p in database.passes)


def test_other_functions_are_streamed_and_say_why(connect):
    database, table = twins(connect(), *rows(gaps=0.3))
    queries = [*STREAMED.values(), TRACED[0]]
    assert_same(database.ask(queries), table.ask(queries))
    assert all(reason in " ".join(streamed(database)) for reason in STREAMED)


def test_values_on_an_edge_fall_in_the_cell_above(connect):
    x, y = rows()
    database, table = twins(connect(), np.round(x, 1), y)
    queries = [CellQuery((0,), [np.round(np.arange(-1, 1, 0.1), 1)]), TRACED[-4]]
    assert_same(database.ask(queries), table.ask(queries))


def test_a_wrong_translation_is_caught_on_the_probe(connect, monkeypatch):
    monkeypatch.setitem(statements._TEMPLATES, "tanh", "SIN(p0)")
    database, table = twins(connect(), *rows())
    queries = [Query(lambda x, y: np.tanh(x), bounds=(-1, 1))]
    assert_same(database.ask(queries), table.ask(queries))
    assert "disagrees" in streamed(database)[0]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("query", "message"),
    [
        (Query(lambda x, y: x[:, 0], bounds=(-9, 9)), "outside bounds"),
        (Query(lambda x, y: Outer(x, x), bounds=WIDE), "outside bounds"),
        (Query(lambda x, y: np.minimum(np.sqrt(x[:, 0] + 9), 1)), "NaN"),
        (Query(lambda x, y: np.minimum(np.log(x[:, 0] + 99), 1)), "NaN"),
    ],
)
def test_one_stray_row_is_refused_as_in_memory(connect, query, message):
    x, y = rows()
    x[17, 0] = -1e6
    for oracle in twins(connect(), x, y):
        with pytest.raises(ValueError, match=message):
            oracle.ask([query])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_overflow_and_underflow_raise_no_error(connect):
    x, y = rows()
    x[:3, 0] = -5000, 5000, 1e-200
    database, table = twins(connect(), x, y)
    family = QueryFamily(
        lambda w, x, y: [
            lambda: Outer(np.exp(-np.abs(x)), np.exp(-np.minimum(np.abs(x), 200))),
            lambda: 1 / (1 + np.exp(x)),
            lambda: np.tanh(x * x),
        ][int(w[0])](),
        parameters=1,
    )
    for choice in range(3):
        assert_same(database.ask([family.at([choice])]), table.ask([family.at([choice])]))
        assert choice or not streamed(database)


def test_more_sums_than_a_select_has_columns(connect):
    database, table = twins(connect(), *rows(50, 42))
    queries = [Query(lambda x, y: Outer(x, np.tanh(x)), bounds=WIDE)]
    assert_same(database.ask(queries), table.ask(queries))
    assert [each.kind for each in database.passes] == ["census", "sums", "sums"]


@pytest.mark.parametrize("source", ["examples", "grouped"])
def test_rounds_get_fresh_random_parts_of_exact_size(connect, source):
    connection, size = connect(), 1200
    # Sorted by label, and full of equal rows.
    x = np.column_stack([np.arange(size) % 2, np.zeros((size, 2))])
    store(connection, x, np.arange(size) * 2 // size)
    join = "SELECT e.* FROM examples e JOIN (SELECT DISTINCT y FROM examples) k ON e.y = k.y"
    connection.execute(f"CREATE VIEW grouped AS {join}")
    oracle, found = opened(connection, source), []
    for left in (3, 2, 1):
        found += oracle.ask([Query(lambda x, y: np.column_stack([x[:, 0], y]))], rounds=left)
    assert [answer.samples for answer in found] == [400] * 3
    means = np.array([answer.value for answer in found])
    assert np.abs(means - 0.5).max() < margin(400)
    np.testing.assert_allclose(means.mean(axis=0), 0.5)
    assert ("ORDER BY" in oracle.passes[-1].sql) == (source == "grouped")


def test_a_family_reads_its_parts_in_one_pass(connect):
    database, table = twins(connect(), *rows(gaps=0.2))
    family = QueryFamily(lambda w, x, y: (x @ w > 0) == y, parameters=3)
    for share in (0.3, 1):
        database.ask([family.at(W)], share=share)
    before = len(database.passes)
    [found], [expected] = (each.ask([family.at(-W)]) for each in (database, table))
    assert found.value == pytest.approx(expected.value)
    assert len(database.passes) == before + 1


@pytest.mark.parametrize(
    "options", [{}, {"noise": "uniform"}, {"banded": (1,)}], ids=["plain", "flips", "bands"]
)
def test_the_likelihood_of_complete_rows_runs_as_sql(connect, options):
    database, table = twins(connect(), *rows(1500, sharpness=3))
    found, expected = (LikelihoodLearner(rng=0, **options).learn(o) for o in (database, table))
    np.testing.assert_allclose(*(fit.score.log_odds(np.eye(3)) for fit in (found, expected)), 1e-6)
    assert found.goodness.statistic == pytest.approx(expected.goodness.statistic, 1e-5)
    assert not streamed(database)


@pytest.mark.parametrize("sharpness", [3, 1e6])
def test_the_robust_learner_runs_as_sql(connect, sharpness):
    x, y = rows(400, 2, sharpness=sharpness)
    database, table = twins(connect(), x, y)
    found, expected = (RobustLearner(rng=0).learn(each) for each in (database, table))
    np.testing.assert_allclose(found.scores.weights, expected.scores.weights, 1e-4)
    assert not streamed(database)


def test_a_learner_of_many_rounds_streams_its_fresh_parts(connect):
    x, y = rows(6000, 2, sharpness=1e6)
    database, _ = twins(connect(), x, y)
    fit = GradientLearner(epsilon=0.2).learn(database)
    assert np.mean(fit.hypothesis.predict(x) != y) <= 0.2
    assert database.ledger.rounds > 1


def test_wrappers_take_it(connect):
    connection, (x, y) = connect(), rows(4000)
    store(connection, x, y)
    private = PrivateOracle(opened(connection), privacy=(1.0, 1e-6))
    for oracle in (private, ReusableOracle(opened(connect()))):
        [answer] = oracle.ask([Query(lambda x, y: y)])
        assert abs(answer.value - y.mean()) < margin(1400)  # The reusable guess has so many rows.


def test_it_keeps_the_promise(connect):
    connection, made = connect(), []

    def make(inputs, target, rng):
        x, y = World(inputs, target).sample(3000, rng=rng)
        x[rng.random(x.shape) < 0.2 * (len(made) % 2)] = np.nan
        if made:
            made[-1].close()
        store(connection, x, y, name := f"examples{len(made)}")
        made.append(opened(connection, name, reference=inputs.population, rng=rng))
        return made[-1]

    seed = int(isinstance(connection, duckdb.DuckDBPyConnection))
    assert check_oracle(make, tolerance=0.15, examples=4, rng=seed).cases == 4
