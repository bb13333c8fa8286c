"""Nothing but the noisy values may differ between neighbouring tables."""

import sys
import warnings

import attrs
import numpy as np
import pytest

from oracles import (
    CellQuery,
    CountsOracle,
    CountTable,
    Empirical,
    ExactOracle,
    FragmentQuery,
    Gaussian,
    Halfspace,
    LocalPrivateOracle,
    Outer,
    PrivateOracle,
    Query,
    TableOracle,
    UnanswerableQuery,
    World,
)
from oracles.backends.blocks import Block
from oracles.backends.private import central
from oracles.backends.private.statistics import statistics_of
from oracles.noise import Correction

INPUTS = Gaussian.correlated(2, 0.3)
X, Y = World(INPUTS, Halfspace([1, -1])).sample(8000, rng=0)
STRANGERS = [[1e300, -1e300], [np.nan, 77.0], [np.nan, np.nan], [77.0, 0.0]]
WRAPPERS = {
    "central": lambda table, **more: PrivateOracle(table, privacy=(1, 1e-6), **more),
    "local": lambda table, **more: LocalPrivateOracle(table, privacy=5, **more),
}


def table(first=X[0], **options):
    return TableOracle(np.vstack([first, X[1:]]), Y, **{"reference": INPUTS} | options)


def raises(x, y):
    if (x > 50).any():
        raise KeyError(x)
    return x[:, :1].squeeze() > 0


def warns(x, y):
    if (x > 50).any():
        warnings.warn(f"{x}", stacklevel=1)
    return np.sqrt(10 - x[:, 0])


QUERIES = [
    Query(raises),
    Query(warns),
    Query(lambda x, y: np.exp(x), bounds=([0, -1], [1, 5])),
    Query(lambda x, y: x if (x > 50).any() else y),
    Query(lambda x, y: Outer(x, x), norm=2),
    Query(lambda x, y: x, gaps=True, norm=1),
    FragmentQuery(lambda focus, x, y: x[:, 0]),
    CellQuery((0, 1), [[0], [0]]),
]


def public_side(oracle):
    seen = [repr(oracle), list(oracle.views), oracle.inputs, oracle.classes, oracle.privacy_noise]
    with pytest.raises(UnanswerableQuery) as refusal:
        oracle.ask([Query(raises, tolerance=1e-4)])
    for queries in QUERIES[:2], QUERIES[-1:]:
        answers = oracle.ask(queries, share=0.5)
        seen += [(a.tolerance, a.samples, a.effective_size, a.added_variance) for a in answers]
        seen += [answers.shared_rows.tolist(), oracle.remaining, oracle.ledger]
    return [*seen, str(refusal.value)]


# A tolerance moves if a noisy count strays 6 deviations: once in 1e7 runs of this test.
@pytest.mark.parametrize("name", WRAPPERS)
def test_neighbours_show_the_same_but_for_values(name):
    usual = public_side(WRAPPERS[name](table()))
    with warnings.catch_warnings(action="error"):
        for stranger in STRANGERS:
            assert public_side(WRAPPERS[name](table(stranger))) == usual


@pytest.mark.parametrize("query", QUERIES)
def test_one_row_moves_a_total_no_more_than_is_paid_for(query):
    [statistics] = statistics_of([query], INPUTS.sample(16, rng=0), Correction.none(2))
    blocks = [Block.with_gaps(np.vstack([row, X[1:101]]), Y[:101]) for row in [X[0], *STRANGERS]]
    with warnings.catch_warnings(record=True, action="always") as heard:
        totals = np.array([central._totals(statistics, 2, block)[0] for block in blocks])
    distances = np.square((totals[:, None] - totals).astype(float)).sum(axis=2)
    assert 0 < distances.max() <= (2 if isinstance(query, CellQuery) else 4 * central._GRID**2)
    assert not heard


def test_a_row_that_shows_too_much_counts_in_no_more_tables_than_are_paid_for():
    cells = [CellQuery((c,), [[0]]) for c in range(2)]
    statistics = [each for [each] in statistics_of(cells, X[:4], Correction.none(2))]
    assert np.sum(central._totals(statistics, 1, Block.with_gaps(X, Y))) == len(X)


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_seed_on_the_table_does_not_reach_the_noise(name):
    first, second = (WRAPPERS[name](table(rng=0)).ask([QUERIES[2]])[0].value for _ in range(2))
    assert (first != second).any()


@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.parametrize(
    ("inner", "message"),
    [
        (lambda: table(reference=None), "must be public"),
        (lambda: table(reference=X), "must be public"),
        (lambda: table(reference=Empirical(X[::-1])), "must be public"),
        (lambda: table(reference=X[500:700]), "must be public"),
        (lambda: table(weights=np.ones(len(X))), "has weights"),
        (lambda: TableOracle(X, np.arange(len(X)) % 3, reference=INPUTS), "classes="),
        (lambda: ExactOracle(INPUTS), "fixed set of rows"),
    ],
)
def test_what_cannot_be_protected_is_refused(name, inner, message):
    with pytest.raises(ValueError, match=message):
        WRAPPERS[name](inner())


@pytest.mark.parametrize("privacy", [1.0, (0, 1e-6), (1, 0), (np.nan, 1e-6), (np.inf, 0.1), "1, 0"])
def test_bad_privacy_is_refused(privacy):
    with pytest.raises(ValueError, match="privacy"):
        PrivateOracle(table(), privacy=privacy)


@pytest.mark.parametrize("name", WRAPPERS)
def test_the_budget_ends_and_cannot_be_had_again(name):
    oracle = WRAPPERS[name](inner := table())
    with pytest.raises(ZeroDivisionError):  # On public points, so it costs nothing.
        oracle.ask([Query(lambda x, y: 1 / 0)])
    modest = oracle.ask([attrs.evolve(QUERIES[0], tolerance=0.5)])
    assert 0 < modest.samples == len(X) - oracle.remaining < len(X)
    oracle.ask([QUERIES[0]])
    with pytest.raises(UnanswerableQuery, match="budget is spent"):
        oracle.ask([QUERIES[0]], strict=False)
    with pytest.raises(ValueError, match="none to spend"):
        WRAPPERS[name](inner)


def test_counts_get_their_noise_once():
    edges = [np.linspace(-2, 2, 20)]
    exact = [CountTable((0,), edges, np.full((21, 2), 100), source=site) for site in "ab"]
    oracle = PrivateOracle(CountsOracle(exact, reference=INPUTS), privacy=(1, 1e-6))
    first, second = (oracle.ask([CellQuery((0,), edges)])[0] for _ in range(2))
    assert np.array_equal(first.value, second.value)
    assert np.ptp(first.value) > 0
    # A person may be at both sites, so each of the two tables that are added pays for two.
    assert first.added_variance * first.effective_size**2 == pytest.approx(4 / 0.02436, rel=1e-3)


def test_without_opendp_real_rows_are_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp.mod", None)
    with pytest.raises(ValueError, match="pip install opendp"):
        PrivateOracle(table(), privacy=(1, 1e-6))
