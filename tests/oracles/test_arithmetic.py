"""The arithmetic behind the promise. Sampling rarely exposes a bound that is a little too tight."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from oracles import (
    AdversarialOracle,
    Answer,
    Box,
    CellQuery,
    Correction,
    CountsOracle,
    CountTable,
    Empirical,
    ExactOracle,
    FragmentQuery,
    Halfspace,
    NoisyOracle,
    Outer,
    Query,
    SimpleOracle,
    TableOracle,
    UnanswerableQuery,
)
from oracles.interface.answers import weighted_sum
from oracles.interface.concentration import bernstein_deviation, rows_needed_at
from oracles.interface.inputs.nodes import Moments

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
    each = DELTA / 2 / 3 / INPUTS.dimension * 7 / 8
    oracle = table()
    oracle.ask([COIN], most=1000)
    assert oracle.ask([HALVES])[0].tolerance == pytest.approx(2 * hoeffding(1000, each))
    oracle.ask([COIN], most=1000)  # The learner could have chosen any total.
    assert oracle.ask([HALVES])[0].tolerance == pytest.approx(2 * hoeffding(2000, each / 2 / ROWS))
    oracle.ask([COIN])
    assert oracle.ask([HALVES])[0].tolerance == pytest.approx(2 * hoeffding(ROWS, each))


def test_rows_that_show_a_coordinate_alone_have_their_own_part_of_delta():
    x = X.copy()
    x[:4000, 1] = np.nan
    oracle = TableOracle(x, Y, reference=INPUTS, delta=DELTA)
    oracle.ask([Query(lambda x, y: y, gaps=True)])
    answers = oracle.ask([CellQuery((0,), [[0.5]], alone=True), HALVES, CellQuery((1,), [[0.5]])])
    each = DELTA / 2 / 3 / INPUTS.dimension
    assert answers[0].tolerance == pytest.approx(2 * hoeffding(4000, each / 8))
    assert answers[1].tolerance == pytest.approx(2 * hoeffding(ROWS, each * 7 / 8))
    assert answers[0].value[:, 1].sum() == pytest.approx(Y[:4000].mean())
    assert answers.shared_rows[0].tolist() == [4000, 4000, 0]
    assert not oracle.can_answer(CellQuery((1,), [[0.5]], alone=True))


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


@pytest.fixture
def rough_cells(monkeypatch):
    """The inputs give each cell's probability only within 0.01."""
    cells = Box.label_cells
    return lambda: monkeypatch.setattr(
        Box, "label_cells", lambda *given, **aim: Answer(cells(*given, **aim).value, 0.01)
    )


def test_simulated_cells_add_the_error_of_their_probabilities(rough_cells):
    def tolerances():
        oracle = NoisyOracle(INPUTS, TARGET, 0.25, visible=1, samples=ROWS, rng=0)
        thirds = CellQuery((0,), [[0.25, 0.5]])
        drawn = [oracle.ask([query])[0].tolerance for query in (HALVES, thirds)]
        merged = oracle.ask([CellQuery((0,), [[]])])[0].tolerance
        exact = ExactOracle(INPUTS, TARGET, rate=0.25).ask([HALVES])[0].tolerance
        return np.array([*drawn, merged, exact])

    before = tolerances()
    rough_cells()
    # Undoing the flips doubles it. A second draw adds its own, and merging adds the three cells'.
    assert tolerances() - before == pytest.approx(2 * 0.01 * np.array([1, 2, 6, 1]))


def test_an_adversary_leaves_room_for_the_error_of_the_truth(rough_cells):
    rough_cells()
    oracle = AdversarialOracle(ExactOracle(INPUTS, TARGET), "high")
    assert oracle.ask([CellQuery((0,), [[0.5]], 0.05)])[0].value[0, 0] == pytest.approx(0.54)


def test_cells_and_their_indicators_get_the_same_bounds_once_flips_are_undone():
    cells = CellQuery((0, 1), [[0.01], []])
    [term] = cells.terms(2)
    oracle = NoisyOracle(INPUTS, TARGET, 0.3, samples=ROWS, rng=0)
    counted, averaged = oracle.ask([cells, Query(term, term.focus)])
    assert counted.tolerances.ravel() == pytest.approx(averaged.tolerances)


def test_cells_on_two_coordinates_never_reuse_rows():
    oracle, pair = table(), CellQuery((0, 1), [[0.5], [0.5]])
    assert [oracle.ask([pair], most=100)[0].samples for _ in range(2)] == [100, 100]
    assert oracle.remaining == ROWS - 200


def test_factors_bound_their_variance_by_fourth_moments():
    rare = X[:, 0] < 0.01
    [answer] = table().ask([Query(lambda x, y: Outer(x[:, 0] < 0.01, x[:, 0] < 0.01))])
    assert answer.tolerance == pytest.approx(bernstein(rare, DELTA / 8))


def test_moving_a_function_and_its_bounds_leaves_the_tolerance():
    x = X.copy()
    x[:1000, 0] = x[1000:, 1] = np.nan

    def tolerance(shift):
        query = FragmentQuery(lambda focus, x, y: shift + 0 * y, bounds=(shift, shift + 1))
        return TableOracle(x, Y, reference=INPUTS).ask([query])[0].tolerance

    assert tolerance(50) == pytest.approx(tolerance(0))


def test_a_combination_adds_up_the_tolerances():
    assert weighted_sum([Answer(1, 0.1), Answer(2, 0.3)], [0.5, -0.5]).tolerance == 0.2


def test_an_integral_has_students_interval_and_room_for_what_it_missed():
    means = []

    def tally(nodes):
        means.append(len(means) / 100)
        return Moments(np.array(means[-1]), np.array(0.0), 1.0)

    answer = INPUTS.integrate(tally, delta=DELTA)
    student = stats.t.isf(DELTA / 4, 15) * stats.sem(means)
    assert answer.tolerance == pytest.approx(student + math.log(2 / DELTA) / 2**16)


def test_an_integral_divides_delta_among_its_entries():
    answer = INPUTS.integrate(lambda _: Moments(np.zeros(7), np.zeros(7), 1.0), delta=DELTA)
    assert answer.tolerance == pytest.approx(math.log(2 * 7 / DELTA) / 2**16)


def test_the_gain_is_the_most_that_undoing_unequal_flips_can_magnify_an_error():
    correction = Correction(np.array([[0.9, 0.1, 0], [0.3, 0.6, 0.1], [0, 0, 1]]))
    errors = np.array([*itertools.product([-1, 1], repeat=3)])
    assert correction.gain == pytest.approx(np.abs(correction.cells(errors)).max())


def test_noisy_counts_allow_for_the_noise_on_a_cell_and_on_the_total():
    noisy = CountTable((0,), [[0.5]], np.full((2, 2), 2500), added_variance=9)
    [answer] = CountsOracle([noisy], reference=INPUTS, delta=DELTA).ask([HALVES])
    each = DELTA / (2 * 3) / 3
    on_cell, on_total = math.sqrt(2 * math.log(2 / each)) * np.array([3, 6])
    fewest = ROWS - 2 * on_total
    drawn = hoeffding(ROWS, each) * math.sqrt((ROWS + on_total) / fewest)
    assert answer.tolerance == pytest.approx(drawn + (on_cell + 0.25 * 2 * on_total) / fewest)
