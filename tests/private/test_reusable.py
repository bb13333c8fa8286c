"""One table, any number of adaptive queries."""

import itertools

import numpy as np
import pytest

from oracles import Query, ReusableOracle, TableOracle, UnanswerableQuery
from tests.private.analysts import Overfitter, Tuner


def table(analyst, **options):
    return TableOracle(analyst.x, analyst.y, reference=analyst.inputs, rng=0, **options)


class Unchecked(ReusableOracle):
    def _confirmed(self, guess, check, margin, aim):
        return super()._confirmed(guess, guess, margin, aim)


@pytest.mark.parametrize(("kind", "kept"), [(ReusableOracle, True), (Unchecked, False)])
def test_the_promise_survives_overfitting(kind, kept):
    analyst = Overfitter(3000, np.random.default_rng(0), dimension=500)
    oracle = kind(table(analyst, delta=1e-6))
    assert (max(analyst.errors(oracle, None)) <= 1) == kept


def test_ordinary_queries_outlast_fresh_rows():
    analyst = Tuner(10_000, np.random.default_rng(0), dimension=3)
    with pytest.raises(UnanswerableQuery):
        list(itertools.islice(analyst.errors(table(analyst, delta=1e-6), 0.1), 15))
    errors = analyst.errors(ReusableOracle(table(analyst, delta=1e-6)), 0.1)
    assert max(itertools.islice(errors, 300)) <= 1


def test_rows_that_cannot_be_divided_or_are_too_few_are_refused():
    analyst = Tuner(100, np.random.default_rng(0))
    with pytest.raises(ValueError, match="cannot be divided"):
        ReusableOracle(table(analyst, weights=np.ones(100)))
    with pytest.raises(UnanswerableQuery, match="it can confirm"):
        ReusableOracle(table(analyst)).ask([Query(lambda x, y: y, tolerance=0.01)])


def test_rows_that_stand_for_the_inputs_answer_nothing():
    analyst = Tuner(1000, np.random.default_rng(0))
    oracle = ReusableOracle(TableOracle(analyst.x, analyst.y, rng=0))
    shown = oracle.inputs.points[:, 0]
    assert oracle.ask([Query(lambda x, y: np.isin(x[:, 0], shown))])[0].value == 0
