"""Learners and checks under flips that an oracle declares by class."""

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from oracles import (
    AdversarialOracle,
    Atoms,
    AxisBox,
    BooleanCube,
    Box,
    CellQuery,
    ClassFlips,
    ClassFlipsUpTo,
    Conjunction,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    Query,
    QueryFamily,
    TableOracle,
    UniformUpTo,
    World,
)
from oracles.interface import OracleWrapper
from sqlearn import (
    BoxLearner,
    ConjunctionLearner,
    CoverLearner,
    CuttingPlaneLearner,
    DecisionListLearner,
    Fit,
    GradientLearner,
    LikelihoodLearner,
    NoiseBlindLearner,
    PairwiseLearner,
    UnknownRateLearner,
)
from sqlearn.cells.flips import class_profile
from sqlearn.learners.unknown_rate import selection
from sqlearn.learners.unknown_rate.guessed import GuessedOracle
from sqlearn.learners.unknown_rate.shared import SharedOracle
from sqlearn.testing import check_learner, check_oracle

PLANE = World(Gaussian.correlated(2, 0.5), Halfspace([1, -2], 0.3))
CUBE = World(BooleanCube(4), Conjunction([0], [2]))
LINE = World(Box([0], [1]), Halfspace([1], 0.7))


def exact(world, rates, bound):
    return ExactOracle(world.inputs, world.target, model=ClassFlips(*rates), bound=bound)


class Threshold:
    """It asks about whole examples, and claims nothing. Any guess gives it some threshold."""

    def learn(self, oracle):
        [positives] = oracle.ask([Query(lambda x, y: y, tolerance=0.01)])
        return Fit(Halfspace([1], 1 - positives.value))


@pytest.mark.parametrize(("rates", "bound"), [((0.35, 0.05), 0.4), ((0, 0.7), (0, 0.8))])
@pytest.mark.parametrize(
    ("learner", "world"),
    [
        (ConjunctionLearner(), CUBE),
        (DecisionListLearner(), CUBE),
        (BoxLearner(), World(Box([0, 0], [1, 1]), AxisBox([0.2, 0.1], [0.8, 0.7]))),
        (GradientLearner(), PLANE),
        (CuttingPlaneLearner(), PLANE),
        (CoverLearner(rng=0), World(Atoms([[0], [1], [2], [3]]), Halfspace([1], 1.5))),
        (PairwiseLearner([Halfspace([1, -2], 1), PLANE.target]), PLANE),
        (LikelihoodLearner(rng=0), PLANE),
        (UnknownRateLearner(Threshold()), LINE),
    ],
)
def test_every_learner_finds_the_target_and_claims_nothing(learner, world, rates, bound):
    fit = learner.learn(exact(world, rates, bound))
    assert world.error(fit.hypothesis) < 0.03
    assert fit.noise_rate == pytest.approx(np.mean(rates), abs=0.02)
    assert not fit.guaranteed


@pytest.mark.parametrize(("rates", "bounds"), [((0, 0.7), (0, 0.8)), ((0.45, 0), (0.45, 0.45))])
def test_selection_is_right_where_disagreement_is_wrong(rates, bounds):
    # The rival has five times the error, all of it of the kind that these flips hide.
    side = 1 if rates[0] else -1
    hypotheses = [Halfspace([1], 0.7 + 0.02 * side), Halfspace([1], 0.7 - 0.1 * side)]
    oracle = exact(LINE, rates, bounds)
    assert selection.by_disagreement(oracle, hypotheses, 0.45, 0.01, np.inf).index == 1
    for whole in (True, False):
        losses, _ = selection.class_losses(oracle, hypotheses, bounds, 1e-3, np.inf, whole=whole)
        assert losses.argmin() == 0


def test_the_profile_is_the_least_squared_loss_within_the_bounds():
    rng, bounds = np.random.default_rng(0), (0.3, 0.6)
    chances, observed = rng.random((40, 5)), rng.random((40, 5, 2)) ** 3
    for q, seen, loss, rates in zip(
        chances, observed, *class_profile(chances, observed, bounds), strict=True
    ):
        roots, columns = np.sqrt(seen.T.ravel()), np.tile([1 - q, -q], 2).T
        best = lsq_linear(columns * roots[:, None], np.r_[-q, 1 - q] * roots, (0, bounds), "bvls")
        assert loss == pytest.approx(2 * best.cost)
        assert rates == pytest.approx(best.x, abs=1e-9)


@pytest.mark.parametrize(("headroom", "count"), [(2, 3), (1, 2)])
def test_the_right_guess_gives_clean_answers(headroom, count):
    family = QueryFamily(lambda w, x, y: (x[:, :2] + w) * (3 * y - 1)[:, None], 1, norm=2)
    queries = [family.at([0.5]), Query(lambda x, y: x[:, 0] * y), CellQuery((0,), [[0.5]])]
    shared = SharedOracle(exact(CUBE, (0.3, 0.1), 0.4), 5, headroom=headroom)
    guessed, queries = GuessedOracle(shared, (0.3, 0.1), np.inf), queries[:count]
    clean = ExactOracle(CUBE.inputs, CUBE.target).ask(queries)
    for answer, truth in zip(guessed.ask(queries), clean, strict=True):
        assert answer.value == pytest.approx(truth.value, abs=1e-9)


def test_a_family_shares_a_table_among_all_pairs_of_rates():
    class ByFamily:
        def learn(self, oracle):
            family = QueryFamily(lambda w, x, y: y, 0)
            return Fit(Halfspace([1], 1 - oracle.ask([family.at([])], strict=False)[0].value))

    rng = np.random.default_rng(0)
    x, y = ClassFlips(0.3, 0.05).corrupt(*LINE.sample(20_000, rng=rng), LINE, rng=rng)
    table = TableOracle(x, y, reference=LINE.inputs, bound=(0.4, 0.4), rng=0)
    assert LINE.error(UnknownRateLearner(ByFamily()).learn(table).hypothesis) < 0.05


@pytest.mark.parametrize("noise", [ClassFlipsUpTo(0.4), ClassFlipsUpTo((0, 0.7))])
def test_the_search_passes_check_learner_where_ignoring_the_noise_fails(noise):
    scope = {"inputs": Gaussian.correlated(2, 0.5), "noise": noise, "examples": 8, "runs": 2}
    check_learner(UnknownRateLearner(GradientLearner(), guesses=6), 0.05, **scope)
    with pytest.raises(AssertionError, match="ClassFlips"):
        check_learner(NoiseBlindLearner(), 0.05, **scope)


@pytest.mark.parametrize("backend", [ExactOracle, NoisyOracle])
def test_check_oracle_holds_an_oracle_to_its_pair_of_bounds(backend):
    def declaring(noise):
        def make(inputs, target, rng):
            seed = {"rng": rng} if backend is NoisyOracle else {}
            inner = backend(inputs, target, model=ClassFlips(0.05, 0.35), bound=0.4, **seed)
            return OracleWrapper(inner, noise=noise)

        check_oracle(make, worlds=CUBE, examples=3)

    declaring(ClassFlipsUpTo(0.4))
    with pytest.raises(AssertionError, match="no pair"):
        declaring(ClassFlipsUpTo((0.4, 0.1)))
    with pytest.raises(AssertionError, match="no rate"):
        declaring(UniformUpTo(0.4))


@pytest.mark.parametrize("rate", [0, 0.1, 0.25, 0.38])
def test_a_learner_that_claims_nothing_needs_few_runs_under_uniform_flips(rate):
    runs = []

    class Counted(Threshold):
        def learn(self, oracle):
            runs.append(oracle)
            return super().learn(oracle)

    oracle = ExactOracle(LINE.inputs, LINE.target, rate=rate, bound=0.4)
    fit = UnknownRateLearner(Counted()).learn(oracle)
    assert LINE.error(fit.hypothesis) < 0.025
    assert fit.noise_rate == pytest.approx(rate, abs=0.01)
    assert len(runs) <= 5


def test_a_hidden_signal_leaves_no_trace_in_the_answer():
    query = Query(lambda x, y: np.tanh(x[:, 0]) * y, tolerance=0.4, bounds=(-1, 1))
    oracles = (ExactOracle(PLANE.inputs, Halfspace([sign, 0])) for sign in (1, -1))
    one, other = (AdversarialOracle(each, "no signal").ask([query])[0] for each in oracles)
    assert one.value == pytest.approx(other.value, abs=1e-12)
