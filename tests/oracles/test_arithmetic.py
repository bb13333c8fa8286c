"""The arithmetic behind the promise. Sampling rarely exposes a bound that is a little too tight."""

import math

import numpy as np
import pytest

from oracles import (
    Answer,
    Box,
    CellQuery,
    CountsOracle,
    CountTable,
    Empirical,
    FragmentQuery,
    Halfspace,
    NoisyOracle,
    Query,
    SampleOracle,
    SimpleOracle,
    TableOracle,
    UnanswerableQuery,
)
from oracles.interface.concentration import bernstein_deviation, rows_needed_at

INPUTS, TARGET, DELTA, ROWS = Box([0, 0], [1, 1]), Halfspace([1, 0], 0.5), 0.01, 10_000
X = INPUTS.sample(ROWS, rng=0)
Y = TARGET.predict(X)
COIN, HALVES = Query(lambda x, y: y), CellQuery((0,), [[0.5]])


def hoeffding(rows, delta):
    return math.sqrt(math.log(2 / delta) / (2 * rows))


def bernstein(values, delta):
    """Maurer and Pontil's Theorem 4 on each side, for values in [0, 1]."""
    log_term, rows = math.log(2 / (delta / 2)), len(values)
    return math.sqrt(2 * np.var(values, ddof=1) * log_term / rows) + 7 * log_term / (3 * rows - 3)


def table():
    return TableOracle(X, Y, reference=INPUTS, delta=DELTA, rng=0)


class Recorder(SimpleOracle):
    def __init__(self):
        super().__init__(INPUTS, delta=DELTA)
        self.deltas = []

    def answer(self, query, delta):
        self.deltas.append(delta)
        return Answer(0.5, 0.1)


def test_all_that_a_backend_is_allowed_adds_up_to_delta():
    oracle = Recorder()
    for _ in range(200):
        oracle.ask([COIN, COIN, FragmentQuery(lambda focus, x, y: y)])
    assert sum(oracle.deltas) == pytest.approx(DELTA * (1 - 1 / 201))


def test_a_refused_round_uses_up_its_part_of_delta():
    oracle = Recorder()
    with pytest.raises(UnanswerableQuery):
        oracle.ask([Query(lambda x, y: y, tolerance=0.01)])
    oracle.ask([COIN])
    assert oracle.deltas == pytest.approx([DELTA / 2, DELTA / 6])


@pytest.mark.parametrize(("queries", "entries"), [(1, 1), (5, 1), (2, 7)])
def test_a_sample_divides_delta_among_rounds_queries_entries_and_inequalities(queries, entries):
    oracle, query = table(), Query(lambda x, y: np.outer(y, np.ones(entries)))
    for number in (1, 2, 3):
        each = DELTA / 2 / (number * (number + 1)) / queries / entries / 2
        answer = oracle.ask([query] * queries, most=1000)[0]
        assert answer.tolerance == pytest.approx(hoeffding(1000, each))


def test_a_rare_event_gets_the_empirical_bernstein_bound():
    [answer] = table().ask([Query(lambda x, y: 3 * (x[:, 0] < 0.01) + 1, bounds=(1, 4))])
    assert answer.tolerance == pytest.approx(3 * bernstein(X[:, 0] < 0.01, DELTA / 8))


def test_fresh_cells_get_a_bound_for_each_entry():
    [answer] = table().ask([CellQuery((0, 1), [[0.01], []])])
    assert answer.tolerances[0, 0, 0] == pytest.approx(bernstein(X[:, 0] < 0.01, DELTA / 8 / 4))
    assert answer.tolerance == pytest.approx(hoeffding(ROWS, DELTA / 8 / 4))


def test_reused_intervals_get_twice_the_dkw_width():
    each = DELTA / 2 / 3 / INPUTS.dimension
    oracle = table()
    oracle.ask([COIN], most=1000)
    assert oracle.ask([HALVES])[0].tolerance == pytest.approx(2 * hoeffding(1000, each))
    oracle.ask([COIN], most=1000)  # The learner could have chosen any total.
    assert oracle.ask([HALVES])[0].tolerance == pytest.approx(2 * hoeffding(2000, each / 2 / ROWS))
    oracle.ask([COIN])
    assert oracle.ask([HALVES])[0].tolerance == pytest.approx(2 * hoeffding(ROWS, each))


def test_undoing_flips_widens_every_bound_by_the_gain():
    def tolerances(rate):
        oracle = NoisyOracle(INPUTS, TARGET, rate, samples=ROWS, rng=0)
        return [oracle.ask([query])[0].tolerance for query in (COIN, HALVES)]

    assert tolerances(0.3) == pytest.approx(np.divide(tolerances(0), 1 - 2 * 0.3))


def test_fragments_that_are_shown_unevenly_count_as_fewer():
    x = X.copy()
    x[:1000, 0] = x[1000:, 1] = np.nan
    [answer] = TableOracle(x, Y, reference=INPUTS).ask([FragmentQuery(lambda focus, x, y: y)])
    rows = 4 / (1 / 1000 + 1 / 9000)
    assert answer.value == pytest.approx((Y[:1000].mean() + Y[1000:].mean()) / 2)
    assert answer.tolerance == pytest.approx(hoeffding(rows, DELTA / 8))


def test_the_range_term_allows_for_the_heaviest_fragment():
    x = X.copy()
    x[:1000, 0] = x[1000:, 1] = np.nan
    [answer] = TableOracle(x, Y, reference=INPUTS).ask([FragmentQuery(lambda focus, x, y: 0 * y)])
    assert answer.tolerance == pytest.approx(ROWS / 2000 * bernstein(0 * Y, DELTA / 8))


def test_counts_pay_for_every_run_of_cells_in_every_table():
    tables = [CountTable((c,), [[0.3, 0.6]], np.full((3, 2), 100)) for c in (0, 1)]
    [answer] = CountsOracle(tables, reference=INPUTS).ask([CellQuery((0,), [[0.3]])])
    assert answer.tolerance == pytest.approx(hoeffding(600, DELTA / (2 * 2 * 6)))


def test_a_reference_table_adds_its_own_sampling_error():
    answer = Empirical(X).expect(lambda x: x > 0.5, bounds=(0, 1), delta=DELTA)
    assert answer.tolerance == pytest.approx(hoeffding(ROWS, DELTA / 4))


@pytest.mark.parametrize("deviation", [0, 0.03, 0.5])
def test_the_rows_for_a_variance_just_reach_the_tolerance(deviation):
    rows = rows_needed_at(deviation, 2, 1e-3, DELTA)
    assert bernstein_deviation(deviation**2, 2, rows, DELTA) == pytest.approx(1e-3)


def test_simulated_cells_add_the_error_of_their_probabilities(monkeypatch):
    def tolerance():
        return (
            SampleOracle(INPUTS, TARGET, visible=1, samples=ROWS, rng=0).ask([HALVES])[0].tolerance
        )

    exact, cells = tolerance(), Box.label_cells
    monkeypatch.setattr(Box, "label_cells", lambda *a, **k: Answer(cells(*a, **k).value, 0.01))
    assert tolerance() == pytest.approx(exact + 0.01)
