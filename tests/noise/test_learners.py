import itertools

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oracles import (
    AdversarialOracle,
    Atoms,
    AxisBox,
    BooleanCube,
    Box,
    CellQuery,
    Conjunction,
    CountsOracle,
    CountTable,
    DecisionList,
    ExactOracle,
    FragmentQuery,
    Gaussian,
    Halfspace,
    Mixture,
    NoisyOracle,
    Parity,
    Query,
    SampleOracle,
    TableOracle,
    UnanswerableQuery,
    World,
)
from sqlearn import (
    BoxLearner,
    ConjunctionLearner,
    DecisionListLearner,
    Fit,
    GradientLearner,
    NoiseBlindLearner,
    UnknownRateLearner,
    worst_answers,
)
from sqlearn.learners.unknown_rate.guessed import GuessedOracle
from sqlearn.learners.unknown_rate.shared import SharedOracle
from tests.margins import margin
from tests.noise.planted import LINE, Balance

BITS = 5
CORNERS = np.array(list(itertools.product([0.0, 1.0], repeat=BITS)))
GRID = np.array(list(itertools.product(range(6), repeat=2)))
SKEWED = Mixture([Gaussian([0, 0], np.eye(2) / 3), Gaussian([3, 1], [[6, 1], [1, 2]])], [0.7, 0.3])
CASES = {
    ConjunctionLearner: World(BooleanCube(6, 0.7), Conjunction([0, 3], [5])),
    DecisionListLearner: World(
        BooleanCube(5, 0.4), DecisionList([(2, 1, 0), (0, 1, 1), (4, 0, 0)], 1)
    ),
    BoxLearner: World(
        Atoms(Gaussian.correlated(2, 0.7).sample(2000, rng=0)), AxisBox([-1, -np.inf], [1, 0.8])
    ),
    GradientLearner: World(SKEWED, Halfspace([1, -1], 0.6)),
}
learners = pytest.mark.parametrize("learner", CASES)

bits, coordinates = st.integers(0, 1), st.integers(0, BITS - 1)
ends = st.lists(st.integers(-1, 6), min_size=2, max_size=2).map(sorted)
TARGETS = {
    ConjunctionLearner: st.builds(Conjunction, *[st.sets(coordinates, max_size=2)] * 2),
    DecisionListLearner: st.builds(
        DecisionList, st.lists(st.tuples(coordinates, bits, bits)), bits
    ),
    BoxLearner: st.tuples(ends, ends).map(lambda sides: AxisBox(*zip(*sides, strict=True))),
}


@st.composite
def worlds(draw, learner):
    """Weights from even to very uneven, so that the coordinates are dependent."""
    points = GRID if learner is BoxLearner else CORNERS
    weights = np.random.default_rng(draw(st.integers(0, 999))).random(len(points))
    return World(
        Atoms(points, weights ** draw(st.sampled_from([0, 3, 12]))), draw(TARGETS[learner])
    )


@pytest.mark.parametrize("learner", TARGETS)
@settings(max_examples=20)
@given(data=st.data(), epsilon=st.floats(0.02, 0.4))
def test_the_guarantee_survives_the_worst_answers(learner, data, epsilon):
    world = data.draw(worlds(learner))
    exact = ExactOracle(world.inputs, world.target, visible=learner.visibility)
    worst = worst_answers(learner(epsilon), exact, world.target, attempts=9, rng=0)
    assert worst.fit.guaranteed
    assert worst.error <= epsilon


@pytest.mark.parametrize("learner", TARGETS)
@settings(max_examples=6)
@given(data=st.data(), rate=st.floats(0, 0.3), strategy=st.sampled_from(["no signal", "random"]))
def test_the_guarantee_survives_an_unknown_rate(learner, data, rate, strategy):
    world = data.draw(worlds(learner))
    exact = ExactOracle(world.inputs, world.target, rate=rate, bound=0.3)
    fit = learner(0.2).learn(AdversarialOracle(exact, strategy, rng=0))
    assert fit.guaranteed
    assert world.error(fit.hypothesis) <= 0.2


@learners
@pytest.mark.parametrize(("rate", "samples"), [(0, 10**5), (0.2, 10**5), (0.45, 10**12)])
def test_defaults_are_right_under_an_unknown_rate(learner, rate, samples):
    world = CASES[learner]
    oracle = NoisyOracle(
        world.inputs,
        world.target,
        rate,
        bound=0.45,
        visible=learner.visibility,
        samples=samples,
        rng=0,
    )
    fit = learner().learn(oracle)
    assert world.error(fit.hypothesis) <= 0.05
    # Selection has 15% of the examples, shared among the coordinates, and half of epsilon.
    allowed = margin(0.15 * samples / world.inputs.dimension) + 0.025
    assert fit.noise_rate == pytest.approx(rate, abs=allowed)
    assert not (fit.guaranteed and learner.visibility == 1)


@pytest.mark.parametrize("learner", [ConjunctionLearner, BoxLearner, GradientLearner])
def test_ignoring_the_noise_fails(learner):
    world = CASES[learner]
    fit = NoiseBlindLearner(learner()).learn(
        ExactOracle(world.inputs, world.target, rate=0.3, bound=0.4)
    )
    assert not fit.guaranteed
    assert world.error(fit.hypothesis) > 0.1


@learners
def test_a_noisy_table_is_learned_without_a_guarantee(learner):
    world, rng = CASES[learner], np.random.default_rng(0)
    x, y = world.sample(30_000, rng=rng)
    fit = learner().learn(TableOracle(x, y ^ (rng.random(len(y)) < 0.15), rng=0))
    assert world.error(fit.hypothesis) <= 0.05
    assert not fit.guaranteed


def test_published_counts_suffice():
    world = CASES[ConjunctionLearner]
    exact = ExactOracle(world.inputs, world.target, rate=0.2, bound=0.2)
    answers = exact.ask([CellQuery((i,), [[0.5]]) for i in range(6)])
    tables = [CountTable((i,), [[0.5]], np.round(1e5 * a.value)) for i, a in enumerate(answers)]
    fit = ConjunctionLearner().learn(CountsOracle(tables, reference=world.inputs, bound=0.4))
    assert fit.hypothesis == world.target


@learners
@pytest.mark.parametrize("samples", [1, 7, 60])
def test_a_tiny_budget_is_refused_or_reported(learner, samples):
    world = CASES[learner]
    oracle = NoisyOracle(world.inputs, world.target, 0.1, bound=0.4, samples=samples, rng=0)
    try:
        fit = learner().learn(oracle)
    except UnanswerableQuery:
        assert samples < 60
    else:
        assert (fit.guaranteed, fit.status) == (False, "budget exhausted")


@pytest.mark.parametrize("learner", TARGETS)
@pytest.mark.parametrize("noise", [{}, {"rate": 0.1, "bound": 0.2}])
def test_a_target_of_another_class_earns_no_guarantee(learner, noise):
    assert not learner(0.1).learn(ExactOracle(BooleanCube(4), Parity(range(4)), **noise)).guaranteed


@pytest.mark.parametrize("rate", [0.01, 0.07])
def test_a_rough_first_guess_does_not_cut_a_list_short(rate):
    target = DecisionList([(4, 1, 0), (5, 0, 1), (0, 1, 0), (6, 0, 1), (2, 0, 1), (1, 1, 1)])
    world = World(BooleanCube(8, np.linspace(0.15, 0.85, 8)), target)
    for seed in range(3):
        oracle = NoisyOracle(world.inputs, target, rate, bound=0.4, samples=10**5, rng=seed)
        assert world.error(DecisionListLearner().learn(oracle).hypothesis) <= 0.05


def test_a_list_too_deep_for_cells():
    target = DecisionList([(i, 1, i % 2) for i in range(14)], 0)
    inputs = Atoms(np.vstack([np.triu(np.ones((14, 14))), np.zeros(14)]))
    fit = DecisionListLearner().learn(ExactOracle(inputs, target))
    assert len(fit.hypothesis.rules) == 14
    assert World(inputs, target).error(fit.hypothesis) == 0


def test_a_box_on_continuous_inputs():
    world = World(Box([0, 0], [1, 1]), AxisBox([0.21, 0.33], [0.72, np.inf]))
    fit = BoxLearner(0.3).learn(ExactOracle(world.inputs, world.target, visible=1))
    assert fit.guaranteed
    np.testing.assert_allclose(
        [fit.hypothesis.low, fit.hypothesis.high], [[0.21, 0.33], [0.72, np.inf]], atol=0.02
    )


@settings(max_examples=30)
@given(guess=st.floats(0, 0.4), offset=st.floats(-1, 1), tolerance=st.floats(0.001, 0.2))
def test_a_guess_gives_valid_answers_throughout_its_reach(guess, offset, tolerance):
    world, gain = CASES[ConjunctionLearner], 1 / (1 - 2 * guess)
    queries = [
        Query(lambda x, y: x[:, 0] == y, (0,), tolerance),
        FragmentQuery(lambda focus, x, y: x * y[:, None], tolerance=tolerance),
        CellQuery((5,), [[0.5]], tolerance),
    ]
    rate = (1 - 1 / max(gain * (1 + 3 * offset * tolerance), 1)) / 2
    noisy = AdversarialOracle(
        ExactOracle(world.inputs, world.target, rate=rate, corrected=False), "random", rng=0
    )
    oracle = GuessedOracle(SharedOracle(noisy, 5), ((1 - 1 / gain) / 2,) * 2, np.inf)
    pairs = zip(
        oracle.ask(queries), ExactOracle(world.inputs, world.target).ask(queries), strict=True
    )
    valid = all(np.abs(a.value - truth.value).max() <= a.tolerance for a, truth in pairs)
    assert valid or abs(1 / (1 - 2 * rate) - gain) > oracle.reach
    assert oracle.reach > tolerance / 2


@attrs.frozen
class Bisection:
    """A user's adaptive learner, whose one function object changes from round to round."""

    def learn(self, oracle):
        low, high = 0.0, 1.0

        def positive_below(x, y):
            return (x[:, 0] < (low + high) / 2) * y

        for _ in range(6):
            [answer] = oracle.ask([Query(positive_below, tolerance=0.02)])
            middle = (low + high) / 2
            low, high = (low, middle) if answer.value > 0.02 else (middle, high)
        return Fit(Halfspace([1], low))


@pytest.mark.parametrize("samples", [None, 10**5])
def test_the_wrapper_repairs_a_users_learner(samples):
    def error(learner):
        oracle = NoisyOracle(LINE.inputs, LINE.target, 0.13, bound=0.2, samples=samples, rng=0)
        return LINE.error(learner.learn(oracle).hypothesis)

    assert error(UnknownRateLearner(Bisection())) <= 0.05
    assert error(Bisection()) > 0.3


def test_the_wrapper_claims_a_guarantee_only_for_a_complete_grid():
    def fit(learner, **noise):
        return UnknownRateLearner(learner).learn(
            ExactOracle(LINE.inputs, LINE.target, rate=0.3, **noise)
        )

    assert fit(Balance(), bound=0.4).guaranteed
    assert "unmodelled" in fit(Balance(), corrected=False).note
    assert "not every possible rate" in fit(Bisection(), bound=0.4).note
    assert fit(Balance()) == Balance().learn(ExactOracle(LINE.inputs, LINE.target, rate=0.3))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: BoxLearner(epsilon=0), "epsilon=0"),
        (lambda: UnknownRateLearner(BoxLearner), "an object with a learn"),
        (lambda: UnknownRateLearner(Balance(), guesses=0), "guesses=0"),
        (
            lambda: DecisionListLearner().learn(
                SampleOracle(BooleanCube(3), Parity([0]), visible=2)
            ),
            "whole examples",
        ),
        (lambda: DecisionList([(0, 1)]), "coordinate, bit, label"),
        (lambda: DecisionList([(0, 1, -1)]), "0 or 1"),
        (lambda: Conjunction([-1]), "coordinate=-1"),
        (lambda: Parity([3]).predict(np.zeros((2, 3))), r"coordinates \[3\]"),
        (lambda: Conjunction([0]).predict([[np.nan]]), "NaN"),
        (lambda: AxisBox([1], [0]), "low <= high"),
        (lambda: AxisBox([0], [1]).predict(np.zeros((2, 3))), "rows of 1"),
    ],
)
def test_bad_input_is_refused(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_concepts_label_as_defined():
    x = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert Conjunction([0], [1]).predict(x).tolist() == [0, 0, 1, 0]
    assert Conjunction().predict(x).tolist() == [1, 1, 1, 1]
    assert DecisionList([(0, 1, 0), (1, 1, 1)], 0).predict(x).tolist() == [0, 1, 0, 0]
    assert Parity([0, 1]).predict(x).tolist() == [0, 1, 1, 0]
    assert AxisBox([0, 1], [1, np.inf]).predict(x).tolist() == [0, 1, 0, 0]


def test_a_sweep_on_fragments_stops_short_of_a_grid_that_could_prove_nothing():
    world, runs = World(BooleanCube(40), Conjunction([0], [1])), []

    class Counted:
        visibility = 1

        def learn(self, oracle):
            runs.append(oracle)
            return ConjunctionLearner(0.02).learn_clean(oracle)

    oracle = NoisyOracle(world.inputs, world.target, 0.2, bound=0.4, visible=1, rng=0)
    fit = UnknownRateLearner(Counted(), guesses=4).learn(oracle)
    assert len(runs) == 2 * 8 * 4
    assert not fit.guaranteed
    assert fit.hypothesis == world.target
