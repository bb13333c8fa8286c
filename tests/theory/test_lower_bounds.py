"""The SQ dimension, the adversary, and the hard classes."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from oracles import (
    Atoms,
    BooleanCube,
    CellQuery,
    ExactOracle,
    FragmentQuery,
    Gaussian,
    Halfspace,
    LinearClassifier,
    Query,
    UnanswerableQuery,
    VersionSpaceOracle,
    correlational,
)
from sqlearn import DecisionListLearner, Fit, GradientLearner, against_adversary, theory
from sqlearn.experiments.measures.limits import TryEach
from sqlearn.testing import check_oracle

CUBE, PARITIES = BooleanCube(6), theory.parities(6)


class Table:
    """Any labelling of the points 0, 1, 2 and so on."""

    def __init__(self, labels):
        self.labels = np.asarray(labels, dtype=int)

    def predict(self, x):
        return self.labels[x[:, 0].astype(int)]


def line(points):
    return Atoms(np.arange(points)[:, None])


def signs(concepts, inputs):
    return np.array([2 * c.predict(inputs.support.points) - 1 for c in concepts])


tables = st.lists(st.lists(st.booleans(), min_size=12, max_size=12), min_size=1, max_size=9)


def test_the_parities_of_six_bits_have_dimension_63():
    found = theory.sq_dimension([*PARITIES, *PARITIES[:5]], CUBE)
    assert (found.value, found.exact, len(set(found.witness))) == (63, True, 63)
    assert [found.queries_needed(t) for t in (0.05, 0.1, 0.2, 0.4, 0.9)] == [1, 3, 11, 62, 62]


@given(tables)
def test_the_dimension_is_the_largest_set_that_qualifies(labels):
    concepts = list(map(Table, labels))
    gram = np.abs(signs(concepts, line(12)) @ signs(concepts, line(12)).T)
    largest = max(
        size
        for size in range(1, len(labels) + 1)
        for chosen in itertools.combinations(range(len(labels)), size)
        if all(gram[pair] * size <= 12 for pair in itertools.combinations(chosen, 2))
    )
    found = theory.sq_dimension(concepts, line(12))
    among = np.abs(theory.correlations(found.witness, line(12)).value - np.eye(largest))
    assert (found.value, found.exact) == (largest, True)
    assert among.max() <= found.correlation <= 1 / largest + 1e-9


def test_a_search_that_is_cut_short_or_too_close_to_call_is_not_exact(monkeypatch):
    # Halfspaces 45 degrees apart have correlation 1/2, which no integral can tell from above it.
    pair = [Halfspace([1, 0]), Halfspace([1, 1])]
    close = theory.sq_dimension(pair, Gaussian.correlated(2))
    assert (close.value, close.exact) == (1, False)
    monkeypatch.setattr("sqlearn.theory.dimension.SEARCH_STEPS", 20)
    found = theory.sq_dimension(PARITIES, CUBE)
    assert (found.value, found.exact) == (19, False)


@given(tables, st.lists(st.floats(-1, 1), min_size=12, max_size=12), st.floats(0.05, 1))
def test_few_concepts_are_correlated_with_any_function(labels, function, level):
    rows = signs(map(Table, labels), line(12))
    correlation = np.abs(rows @ rows.T / 12 - np.eye(len(rows))).max()
    for tried in (np.array(function), np.sign(rows.sum(axis=0))):
        reached = np.count_nonzero(np.abs(rows @ tried / 12) >= level)
        assert reached <= theory.most_correlated(correlation, level)


def test_that_count_is_reached_and_the_bound_follows_from_it():
    # A bent function of four bits has correlation 1/4 with all 16 parities.
    assert theory.most_correlated(0, 0.25) == 16
    assert theory.most_correlated(0.1, 0.5) == 6
    assert theory.most_correlated(0.25, 0.5) == math.inf
    assert theory.query_lower_bound(1000, 0.1, 0.25, epsilon=0.25, delta=0.4) == 594 / 6
    assert theory.query_lower_bound(1, 0, 0.25) == 0


class Halving:
    """Asks about the majority of some candidates, and drops those that the answer contradicts."""

    def __init__(self, group, rng):
        self.group, self.rng = group, np.random.default_rng(rng)

    def learn(self, oracle):
        left, rows = np.arange(63), signs(PARITIES, CUBE)
        while len(left) > 1:
            group = self.rng.permutation(left)[: min(self.group, len(left) - 1)]
            votes = np.sign(rows[group].sum(axis=0))
            query = correlational(lambda x, votes=votes: votes[x.astype(int) @ 2 ** np.arange(6)])
            [answer] = oracle.ask([query])
            kept = left[np.abs(rows[left] @ votes / 64 - answer.value) <= answer.tolerance]
            self.group -= len(kept) == len(left)
            left = kept
        return Fit(PARITIES[left[0]])


@settings(max_examples=25)
@given(group=st.integers(1, 20), tolerance=st.floats(0.05, 0.24), rng=st.integers(0, 99))
def test_no_learner_beats_the_bound(group, tolerance, rng):
    result = against_adversary(Halving(group, rng), PARITIES, CUBE, tolerance=tolerance)
    assert (result.error, result.alive) == (0, 1)
    assert result.queries >= result.lower_bound


@pytest.mark.parametrize("learner", [DecisionListLearner(), GradientLearner(), TryEach(PARITIES)])
def test_a_learner_either_pays_or_fails(learner):
    result = against_adversary(learner, PARITIES, CUBE, tolerance=0.2)
    assert result.queries >= result.lower_bound == 11 or result.error > 0.1
    assert result.error == (0 if isinstance(learner, TryEach) else pytest.approx(0.5, abs=0.2))


def test_the_answers_are_valid_for_just_the_concepts_that_stay_alive():
    inputs, rng = Gaussian.correlated(2, 0.3), np.random.default_rng(0)
    concepts = [Halfspace(rng.normal(size=2), rng.normal()) for _ in range(40)]
    queries = [CellQuery((0,), [[0.0]]), FragmentQuery(lambda focus, x, y: y * (x[:, 0] > 1))]
    oracle = VersionSpaceOracle(inputs, concepts, tolerance=0.1)
    answers = oracle.ask(queries)
    for concept in concepts:
        truths = ExactOracle(inputs, concept).ask(queries)
        gap = max(np.abs(a.value - t.value).max() for a, t in zip(answers, truths, strict=True))
        assert gap <= 0.1 if concept in oracle.alive else gap > 0.1 - 2 * 0.1 / 8
    assert 1 < len(oracle.alive) < 40


def test_the_adversary_takes_the_largest_group_and_a_refusal_rules_out_nothing():
    concepts = [Table(np.arange(10) < count) for count in (0, 1, 5, 6, 6, 9)]
    oracle = VersionSpaceOracle(line(10), concepts, tolerance=0.06)
    with pytest.raises(UnanswerableQuery, match=r"it can give 0\.06"):
        oracle.ask([Query(lambda x, y: y, tolerance=0.01)])
    assert len(oracle.alive) == 6
    assert oracle.ask([Query(lambda x, y: y)])[0].value == pytest.approx(0.55)
    assert oracle.alive == tuple(concepts[2:5])


def test_with_one_concept_the_adversary_conforms():
    def make(inputs, target, rng):
        return VersionSpaceOracle(inputs, [target], tolerance=0.02)

    assert check_oracle(make, examples=5).cases == 5


@pytest.mark.parametrize("moments", [0, 1, 4, 12])
def test_each_class_has_the_gaussians_moments(moments):
    target = theory.hidden_direction([3, 4], moments).target
    ends = np.r_[-12, target.edges, 12]
    z, weights = np.polynomial.legendre.leggauss(60)
    half = np.diff(ends)[:, None] / 2
    z, weights = (ends[:-1, None] + half * (z + 1)).ravel(), (half * weights).ravel()
    signed = (2 * target.predict(np.outer(z, [0.6, 0.8])) - 1) * weights * stats.norm.pdf(z)
    degrees = np.arange(moments + 2)
    *matched, first = (
        signed
        @ np.polynomial.hermite_e.hermevander(z, moments + 1)
        / np.sqrt([math.factorial(degree) for degree in degrees])
    )
    assert np.abs(matched).max() < 1e-9 < 0.01 < abs(first)


@pytest.mark.parametrize("cosine", [-0.8, 0.6, 1])
def test_the_correlation_of_two_hidden_directions(cosine):
    first, second = (theory.hidden_direction([c, (1 - c**2) ** 0.5], 2) for c in (1, cosine))
    found = theory.correlations([first.target, second.target], first.inputs)
    exact = theory.hidden_correlation(cosine, 2)
    assert abs(exact - found.value[0, 1]) <= found.tolerance
    assert abs(exact) <= abs(cosine) ** 3 + 1e-9


def test_twin_gaussians_have_one_law_of_fragments():
    first, second = theory.twin_gaussians()
    assert theory.total_variation(first, second) < 1e-9
    errors = first.error(second.target), second.error(first.target)
    assert sorted(errors) == pytest.approx([0.19, 0.38], abs=0.005)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: theory.sq_dimension([], CUBE), "at least one concept"),
        (lambda: theory.sq_dimension(theory.parities(12), BooleanCube(12)), "limit is 2,048"),
        (lambda: theory.sq_dimension([LinearClassifier(np.eye(6))], CUBE), "two classes"),
        (lambda: theory.parities(10**6), "over the limit"),
        (lambda: VersionSpaceOracle(CUBE, [3]), "predict method"),
    ],
)
def test_bad_classes_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
