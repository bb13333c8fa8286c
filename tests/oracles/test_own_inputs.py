"""Without a reference, a table's inputs are rows that no fresh query is answered from."""

import pickle

import numpy as np
import pytest

from oracles import CellQuery, Query, QueryFamily, TableOracle, UnanswerableQuery

X = np.random.default_rng(0).normal(size=(1000, 2))
Y = (X[:, 0] > 0) * 1


def is_among(oracle):
    return lambda x, y: np.isin(x[:, 0], oracle.inputs.points[:, 0])


@pytest.mark.parametrize("reference", [None, X.copy()], ids=["none", "the table itself"])
@pytest.mark.parametrize("read", ["before", "during", "after some rounds"])
def test_a_query_that_memorises_the_inputs_meets_none_of_them(reference, read):
    oracle = TableOracle(X, Y, reference=reference, rng=0)
    if read == "after some rounds":
        oracle.ask([Query(lambda x, y: y)], share=0.7)
    if read != "during":
        assert len(oracle.inputs.points) == (500 if read == "before" else 700)
    [answer] = oracle.ask([Query(is_among(oracle))])
    assert (answer.value, answer.samples) == (0, 1000 - len(oracle.inputs.points))


def test_a_family_made_after_the_inputs_were_read_gets_the_other_rows():
    oracle = TableOracle(X, Y, rng=0)
    family = QueryFamily(lambda w, x, y: is_among(oracle)(x, y), parameters=0)
    assert [oracle.ask([family.at([])])[0].value for _ in range(2)] == [0, 0]


def test_the_dimension_is_free_and_intervals_still_count_every_row():
    oracle = TableOracle(X, Y, rng=0)
    assert (oracle.inputs.dimension, oracle.remaining) == (2, 1000)
    edges = oracle.inputs.quantile_edges(0, 4)
    assert oracle.remaining == 500
    assert oracle.ask([CellQuery((0,), [edges])])[0].effective_size == 1000


def test_only_complete_rows_are_set_aside():
    x = np.where(np.arange(1000)[:, None] % 10 > [9, 0], np.nan, X)
    oracle = pickle.loads(pickle.dumps(TableOracle(x, Y, rng=0)))
    assert (oracle.inputs.effective_size, oracle.remaining) == (pytest.approx(50), 950)


def test_a_table_of_frequencies_is_its_rows_repeated_and_is_spent_whole():
    counts = np.arange(1000) % 4
    queries = [Query(lambda x, y: x > 0), CellQuery((0, 1), [[0.0], [0.0]])]
    weighted = TableOracle(X, Y, weights=counts)
    repeated = TableOracle(np.repeat(X, counts, axis=0), np.repeat(Y, counts))
    for ours, theirs in zip(weighted.ask(queries, share=0.1), repeated.ask(queries), strict=True):
        for field in ("value", "tolerances", "covariance", "samples"):
            assert getattr(ours, field) == pytest.approx(getattr(theirs, field))
    with pytest.raises(UnanswerableQuery, match="All 1,500 examples are spent"):
        weighted.ask(queries)
