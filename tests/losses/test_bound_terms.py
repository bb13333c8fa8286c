"""Each term of the error bound's margin, on answers with no chance in them."""

import attrs
import numpy as np
import pytest
from scipy.stats import chi2

from oracles import (
    Atoms,
    CountsOracle,
    CountTable,
    Empirical,
    ExactOracle,
    Gaussian,
    Halfspace,
    OracleWrapper,
    Round,
)
from sqlearn import error_bound

BITS = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
NEVER, FIRST = Halfspace([0, 0], 1), Halfspace([1, 0], 0.5)
SQUARE = chi2.isf(0.99 * 0.05, 4)


def two_tables(shared):
    tables = [CountTable((c,), [[0.5]], [[350, 150], [350, 150]]) for c in (0, 1)]
    return CountsOracle(tables, reference=Atoms(BITS), shared_rows=shared)


@pytest.mark.parametrize(
    ("shared", "rows"), [(np.zeros((2, 2)), 2000), (np.full((2, 2), 1000), 1000), (None, 1000)]
)
def test_rows_that_two_tables_may_share_count_once(shared, rows):
    margin = np.sqrt(SQUARE * 0.3 * 0.7 / rows) + SQUARE / (2 * rows)
    assert error_bound(two_tables(shared), NEVER) == pytest.approx(0.3 + margin)


def test_undoing_flips_widens_the_margin_by_their_gain():
    class Stated(OracleWrapper):
        def answer_round(self, request):
            answers = super().answer_round(request)
            sized = [attrs.evolve(answer, effective_size=1000) for answer in answers]
            return Round(sized)

    exact = ExactOracle(Atoms(BITS), Halfspace([1, 1], 1.5), rate=0.25, visible=1)
    margin = 2 * (np.sqrt(SQUARE * 0.375 * 0.625 / 1000) + SQUARE / 2000)
    assert error_bound(Stated(exact), NEVER) == pytest.approx(0.25 + margin)


def test_a_reference_table_adds_its_sampling_error():
    def margin(rows):
        tables = [CountTable((0,), [[0.5]], [[50e9, 0], [20e9, 30e9]])]
        reference = Empirical(np.tile(BITS, (rows // 4, 1)))
        return error_bound(CountsOracle(tables, reference=reference), FIRST) - 0.2

    # It falls as the root of the rows. The range term alone would fall a hundredfold.
    assert 10 <= margin(4_000) / margin(400_000) < 15


class Vague(OracleWrapper):
    def answer_round(self, request):
        answers = super().answer_round(request)
        return attrs.evolve(answers, answers=[attrs.evolve(a, tolerance=0.01) for a in answers])


def test_an_answer_that_declares_no_variance_may_be_off_by_its_tolerance_in_every_cell():
    exact = ExactOracle(Atoms(BITS), Halfspace([1, 1], 1.5), visible=1)
    assert error_bound(Vague(exact), NEVER) == pytest.approx(0.25 + 2 * 0.01)


def test_the_error_of_integrating_over_a_formula_is_added(monkeypatch):
    def bound():
        return error_bound(ExactOracle(Gaussian.correlated(2), Halfspace([1, 0]), visible=1), FIRST)

    before, expect = bound(), Gaussian.expect

    def rougher(*given, **options):
        answer = expect(*given, **options)
        return attrs.evolve(answer, tolerance=answer.tolerance + 0.05)

    monkeypatch.setattr(Gaussian, "expect", rougher)
    assert bound() == pytest.approx(before + 0.05)


def test_an_oracle_less_sure_than_delta_is_not_taken_at_its_word():
    oracles = [ExactOracle(Atoms(BITS), FIRST, delta=delta) for delta in (0.05, 0.06)]
    for oracle in oracles:
        error_bound(oracle, NEVER, 0.05)
    assert [oracle.ledger.queries for oracle in oracles] == [1, 2]
