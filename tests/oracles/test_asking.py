"""Validation, the ledger, budgets and the reuse of rows."""

import numpy as np
import pytest

from oracles import (
    Atoms,
    CellQuery,
    Clean,
    CountsOracle,
    CountTable,
    ExactOracle,
    FragmentQuery,
    Gaussian,
    Halfspace,
    Ledger,
    NoisyOracle,
    Query,
    SampleOracle,
    TableOracle,
    UnanswerableQuery,
    UniformUpTo,
    Unmodelled,
    World,
)
from tests.margins import margin

INPUTS, TARGET = Gaussian.correlated(3, 0.5), Halfspace([1, -2, 0.5], 0.3)


def label(tolerance=None, focus=(0,)):
    return Query(lambda x, y: y, focus, tolerance)


def cells(*edges, coordinate=0, tolerance=None):
    return CellQuery((coordinate,), [edges], tolerance)


def table(rows=30_000, hidden=0.5, **options):
    x, y = World(INPUTS, TARGET).sample(rows, rng=0)
    order = np.argsort(y)  # Sorted by label, as real tables often are.
    x = np.where(np.random.default_rng(1).random(x.shape) < hidden, np.nan, x)
    return TableOracle(x[order], y[order], reference=INPUTS, rng=0, **options)


BUDGETS = {
    "table": table,
    "fragments": lambda: SampleOracle(INPUTS, TARGET, visible=1, samples=30_000, rng=0),
    "pairs": lambda: SampleOracle(INPUTS, TARGET, visible=2, samples=30_000, rng=0),
    "atoms": lambda: SampleOracle(Atoms(INPUTS.sample(5000, rng=0)), TARGET, samples=30_000, rng=0),
    "whole": lambda: SampleOracle(INPUTS, TARGET, samples=30_000, rng=0),
}
on_every_budget = pytest.mark.parametrize("make", BUDGETS.values(), ids=BUDGETS)


def test_the_ledger_counts_answered_rounds_only():
    oracle = SampleOracle(INPUTS, TARGET, visible=1, rng=0)
    first = oracle.ask([label(0.1), cells(0, tolerance=0.05)])
    with pytest.raises(UnanswerableQuery, match="more coordinates visible"):
        oracle.ask([label(0.1, focus=(0, 1))])
    assert oracle.ledger == Ledger(2, 1, first.samples, values=5, smallest_tolerance=0.05)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (label(), "Give every query a tolerance"),
        (label(1e-9), "only cell queries"),
        (cells(0, tolerance=1e-200), "out of reach"),
        (label(0.1, focus=(3,)), "coordinates are 0 to 2"),
        (Query(lambda x, y: 2 * y, (0,), 0.1), "returned 2, outside bounds"),
        (Query(lambda x, y: y * np.nan, (0,), 0.1), "NaN"),
        (Query(lambda x, y: y[:1], (0,), 0.1), "for each row"),
    ],
)
def test_refusals_say_what_would_help(query, message):
    with pytest.raises(ValueError, match=message):
        SampleOracle(INPUTS, TARGET, visible=1, rng=0).ask([query])


@on_every_budget
def test_shares_spend_a_budget(make):
    oracle, truth = make(), ExactOracle(INPUTS, TARGET).ask([cells()])[0].value[0, 1]
    for share, left in ((0.5, 15_000), (0.2, 12_000), (None, 0)):
        [answer] = oracle.ask([label()], share=share)
        assert abs(answer.value - truth) <= answer.tolerance < 0.1
        assert oracle.remaining == left
    with pytest.raises(UnanswerableQuery, match="All 30,000 examples are spent"):
        oracle.ask([label(0.5)])
    [free] = oracle.ask([cells(0)])
    assert free.samples == oracle.ledger.samples == 30_000


@on_every_budget
def test_a_stated_number_of_rounds_divides_a_budget_evenly(make):
    oracle = make()
    spent = [oracle.ask([label(1e-4)], rounds=n, strict=False).samples for n in (3, 2, 1)]
    assert spent == [10_000] * 3


def test_a_planned_round_counts_on_its_whole_part_but_runs_functions_only_as_needed():
    def spent(query, **options):
        return SampleOracle(INPUTS, TARGET, samples=10**9, rng=0).ask([query], **options).samples

    assert spent(cells(0, tolerance=0.1), rounds=4) == 250_000_000
    assert spent(label(0.1), rounds=4) == spent(label(0.1)) < 1000
    assert spent(label(), most=123) == 123


@pytest.mark.parametrize("source", ["table", "simulation"])
def test_no_row_answers_two_rounds(source):
    seen = []

    def spy(x, y):
        seen[-1].extend(x[:, 0])
        return y

    x, y = World(INPUTS, TARGET).sample(900, rng=0)
    oracle = TableOracle(x, y, reference=INPUTS, rng=0)
    if source == "simulation":
        oracle = SampleOracle(INPUTS, TARGET, samples=900, rng=0)
    for rounds in (3, 2, 1):
        seen.append([])
        oracle.ask([Query(spy)], rounds=rounds)
    assert list(map(len, seen)) == [300] * 3
    assert len(np.unique(seen)) == 900


@on_every_budget
def test_a_refusal_spends_nothing(make):
    oracle = make()
    with pytest.raises(UnanswerableQuery, match="it would take up to"):
        oracle.ask([label(1e-4)])
    assert oracle.remaining == 30_000
    assert oracle.ask([label(1e-4)], strict=False)[0].tolerance > 1e-4


@on_every_budget
def test_intervals_are_free_and_count_the_same_examples(make):
    oracle = make()
    [coarse] = oracle.ask([cells(0)], share=0.5)
    for edge in np.linspace(0.1, 2, 20):
        fine, _ = oracle.ask([cells(0, edge), cells(edge, coordinate=2)])
        assert np.allclose(fine.value[1:].sum(axis=0), coarse.value[1], atol=1e-12)
    assert oracle.remaining == 15_000


@on_every_budget
def test_cells_spend_the_rows_that_they_reveal(make):
    oracle = make()
    oracle.ask([cells(0)])
    with pytest.raises(UnanswerableQuery, match="spent"):
        oracle.ask([label(0.5)])


def test_a_rare_event_gets_a_tighter_tolerance():
    rare, common = table().ask([Query(lambda x, y: x[:, 0] > 3, (0,)), label()])
    assert rare.tolerance < common.tolerance / 3


def test_a_fragment_query_uses_every_fragment():
    oracle = SampleOracle(INPUTS, TARGET, visible=1, samples=30_000, rng=0)
    mixed, single = oracle.ask([FragmentQuery(lambda focus, x, y: y), label()])
    # Three coordinates' harmonic mean, which moves only with the square of their errors.
    assert mixed.effective_size == pytest.approx(30_000, rel=(3 * margin(30_000)) ** 2)
    assert single.effective_size == pytest.approx(10_000, abs=30_000 * margin(30_000))


def test_a_round_tells_which_answers_share_rows():
    x = np.array([[1, 1], [1, np.nan], [np.nan, 1], [2, np.nan], [np.nan, np.nan]])
    oracle = TableOracle(x, [0, 1, 1, 0, 1], reference=Gaussian.correlated(2))
    answers = oracle.ask([cells(1.5), cells(1.5, coordinate=1)])
    assert answers.shared_rows.tolist() == [[3, 1], [1, 2]]
    assert answers.correlation_bound[0, 1] == pytest.approx(1 / 6**0.5)
    assert (answers[0].frequencies * 3).tolist() == [[1, 1], [1, 0]]
    assert [view.focus for view in oracle.views] == [(0,), (0, 1), (1,)]


def test_oracles_declare_what_their_answers_are_about():
    known = NoisyOracle(INPUTS, TARGET, rate=0.3, rng=0)
    assert known.noise == Clean()
    assert known.ask([cells(0, tolerance=0.1)])[0].undone_rate == pytest.approx(0.3)
    assert NoisyOracle(INPUTS, TARGET, rate=0.3, bound=0.4).noise == UniformUpTo(0.4)
    assert NoisyOracle(INPUTS, TARGET, rate=0.3, corrected=False).noise == Unmodelled()
    assert (table(10).noise, table(10, bound=0.2).noise) == (Unmodelled(), UniformUpTo(0.2))
    with pytest.raises(ValueError, match="Raise the bound"):
        NoisyOracle(INPUTS, TARGET, rate=0.3, bound=0.2)


def test_counts_add_across_sites_at_their_common_edges():
    sites = [
        CountTable((0,), [[0, 1]], [[10, 0], [5, 5], [0, 10]]),
        CountTable((0,), [[1, 2]], [[8, 2], [0, 4], [1, 5]]),
    ]
    oracle = CountsOracle(sites, reference=INPUTS)
    [answer] = oracle.ask([CellQuery((0,), [oracle.edges(0)])])
    assert (answer.value * 50).round(9).tolist() == [[23, 7], [1, 19]]
    for query in (cells(0.5), label(), cells(0, coordinate=1)):
        with pytest.raises(UnanswerableQuery):
            oracle.ask([query])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([[1, np.inf, 0]], [1], "inf in row 0, column 1"),
        ([[1, 2, 3]], [2], "the label 2, but no 0"),
        ([[1, 2, 3]], [-1], "the label -1"),
        ([[1, 2, 3]], ["1"], "the label '1'"),
        ([[1, 2]], [1], "reference has 3 columns"),
        ([["a", 2, 3]], [1], "must hold numbers"),
    ],
)
def test_a_bad_table_is_named(x, y, message):
    with pytest.raises(ValueError, match=message):
        TableOracle(x, y, reference=INPUTS)


def test_a_refusal_tells_nothing_of_the_rows_that_it_leaves_unspent():
    x, messages = INPUTS.sample(5000, rng=0), set()
    for cut in (2, 3):  # The tolerance reached would give away each function's variance.
        with pytest.raises(UnanswerableQuery) as refusal:
            TableOracle(x, x[:, 0] > cut).ask([label(1e-6)])
        messages.add(str(refusal.value))
    assert len(messages) == 1


def test_a_refusal_blames_integration_where_more_examples_would_not_help():
    oracle = SampleOracle(INPUTS, TARGET, visible=2, rng=0)
    with pytest.raises(UnanswerableQuery, match="integration"):
        oracle.ask([CellQuery((0, 1), [[0.0], [0.0]], 1e-6)])


def test_cells_that_the_spent_rows_never_show_take_new_rows():
    x = INPUTS.sample(100_000, rng=0)
    y = TARGET.predict(x)
    x[300:, 2] = np.nan
    oracle = TableOracle(x, y, reference=INPUTS, rng=0)
    oracle.ask([label()], share=2e-5)
    [answer] = oracle.ask([CellQuery((2,), [[0.0]], 0.45)])
    assert abs(answer.value[0].sum() - 0.5) <= answer.tolerance


def test_a_function_may_change_its_arguments():
    def shifting(x, y):
        x -= 5
        y[:] = 1 - y
        return (x[:, 0] > -5) * (1 - y)

    plain = Query(lambda x, y: (x[:, 0] > 0) * y, (1,), 0.05)
    for query in (plain, Query(shifting, (1,), 0.05)):
        [answer] = NoisyOracle(INPUTS, TARGET, rate=0.3, rng=0).ask([query])
        [truth] = ExactOracle(INPUTS, TARGET).ask([plain])
        assert abs(answer.value - truth.value) <= answer.tolerance + truth.tolerance

    atoms = Atoms([[0.0], [1.0], [2.0]], [1, 1, 0])
    assert [atoms.expect(lambda x: x.__iadd__(1)[:, 0]).value for _ in range(2)] == [1.5, 1.5]


def test_a_column_times_the_labels_is_refused_but_a_square_answer_is_not():
    oracle = ExactOracle(Atoms(np.eye(3)), TARGET)
    with pytest.raises(ValueError, match=r"write x\[:, 0\]"):
        oracle.ask([Query(lambda x, y: (x > 0) * y, focus=(0,))])
    assert oracle.ask([Query(lambda x, y: x)])[0].value == pytest.approx([1 / 3] * 3)


def test_frames_match_by_name_and_every_kind_of_gap_hides_its_value():
    pandas = pytest.importorskip("pandas")
    reference = pandas.DataFrame({"b": [10, 30], "other": [0, 0], "a": [1, 3]})
    frame = pandas.DataFrame({"a": [1, None], "b": [None, 2]}, dtype="Int64")
    masked = np.ma.masked_array([[1, 9], [9, 2]], [[0, 1], [1, 0]])
    for x, known in [(frame, reference), (masked, reference[["a", "b"]])]:
        oracle = TableOracle(x, [0, 1], reference=known)
        assert oracle.inputs.mean.tolist() == [2, 20]
        assert [view.focus for view in oracle.views] == [(0,), (1,)]
    with pytest.raises(ValueError, match=r"lacks the columns \['b'\]"):
        TableOracle(frame, [0, 1], reference=reference[["other", "a"]])


def test_huge_sizes_are_refused_or_left_unlisted():
    with pytest.raises(ValueError, match="size="):
        INPUTS.sample(10**10)
    wide = SampleOracle(Gaussian.correlated(200), Halfspace(np.ones(200)), visible=100)
    assert wide.views[0].focus == tuple(range(100))


def test_splitting_one_of_many_cells_into_many_keeps_the_counts():
    oracle = SampleOracle(INPUTS, TARGET, visible=1, samples=10**6, rng=0)
    [left], [right] = (
        oracle.ask([CellQuery((0,), [np.linspace(*ends, 20_000)])]) for ends in [(-3, 0), (0, 3)]
    )
    assert left.value[-1] == pytest.approx(right.value[1:].sum(axis=0))


def test_fragments_of_many_coordinates_draw_only_the_one_shown():
    inputs, target = Gaussian.correlated(300, 0.9), Halfspace(np.arange(300) == 6)
    query = Query(lambda x, y: (x[:, 0] > 0) * y, (7,), 0.02)
    [answer] = NoisyOracle(inputs, target, rate=0.2, visible=1, rng=0).ask([query])
    assert abs(answer.value - (0.25 + np.arcsin(0.9) / (2 * np.pi))) <= answer.tolerance
