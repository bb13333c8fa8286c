import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from oracles import (
    Atoms,
    ClassFlips,
    CountsOracle,
    CountTable,
    ExactOracle,
    Gaussian,
    Halfspace,
    LinearClassifier,
    MaliciousExamples,
    MassartNoise,
    NoisyOracle,
    OverlappingClasses,
    TableOracle,
    TransitionFlips,
    UniformFlips,
    World,
)
from sqlearn import MassartLearner, RobustLearner
from sqlearn.learners.massart import leaky_gradient
from sqlearn.learners.robust import other_class_chances
from sqlearn.losses import many_class
from sqlearn.losses.two_class import FlipLikelihood, SigmoidLoss
from sqlearn.testing import check_learner

WORLD = World(Gaussian.correlated(3, 0.4), Halfspace([1, -1, 0.5], 0.3))
WORLDS = st.sampled_from(
    [WORLD, World(Gaussian([5, -2], np.diag([9, 0.1])), Halfspace([1, 4], -2))]
)
QUICK = {"examples": 3, "runs": 10, "samples": 4000, "worlds": WORLDS}


def table(model, world=WORLD, rows=8000):
    rng = np.random.default_rng(0)
    return model.corrupt(*world.sample(rows, rng=rng), world, rng=rng)


@pytest.mark.parametrize(
    "model",
    [UniformFlips(0.25), ClassFlips(0.05, 0.4), MassartNoise(0.4), MaliciousExamples(0.1)],
    ids=lambda model: type(model).__name__,
)
def test_error_is_small_without_being_told_the_noise(model):
    x, y = table(model)
    assert WORLD.error(RobustLearner().learn(TableOracle(x, y)).hypothesis) < 0.015
    check_learner(RobustLearner(), 0.03, noise=st.just(model), **QUICK)


def test_a_class_that_loses_most_labels_needs_two_rates():
    x, y = table(ClassFlips(0, 0.6))
    assert WORLD.error(RobustLearner().learn(TableOracle(x, y)).hypothesis) < 0.015
    assert WORLD.error(RobustLearner("uniform").learn(TableOracle(x, y)).hypothesis) > 0.1


@pytest.mark.parametrize(
    ("model", "assumed"),
    [
        (OverlappingClasses(0.15), "none"),
        (UniformFlips(0.2), "uniform"),
        (ClassFlips(0.05, 0.4), "class-conditional"),
        (MassartNoise(0.4), "massart"),
    ],
)
def test_it_says_what_it_assumed(model, assumed):
    assert RobustLearner().learn(TableOracle(*table(model))).assumed == assumed


@pytest.mark.parametrize("spot", [[2, 2, -0.2], [1, 2, 0], [2, 2.5, -1], [-2, -1, 0]], ids=str)
def test_a_planted_cluster_that_would_tilt_the_rule_is_left_out(spot):
    x, y = table(MaliciousExamples(0.1, lambda x, y: (spot + 0.05 * x, np.ones_like(y))))
    fit = RobustLearner().learn(TableOracle(x, y))
    assert WORLD.error(fit.hypothesis) < 0.01
    assert "cluster" in fit.note
    assert WORLD.error(RobustLearner("massart").learn(TableOracle(x, y)).hypothesis) > 0.03


def test_a_cluster_with_true_labels_is_kept():
    x, y = table(MaliciousExamples(0.1, lambda x, y: ([2, 1.5, 0] + 0.02 * x, np.ones_like(y))))
    fit = RobustLearner().learn(TableOracle(x, y))
    assert WORLD.error(fit.hypothesis) < 0.01
    assert "cluster" not in fit.note


@pytest.mark.parametrize(("rate", "ratio"), [(0, 1.1), (0.4, 0.75)])
def test_many_features_against_logistic_regression(rate, ratio):
    rng, spectrum = np.random.default_rng(0), np.arange(1, 101) ** -0.5
    x = rng.standard_normal((21_000, 100)) * spectrum
    y = (x @ rng.standard_normal(100) > 0).astype(int)
    x = x @ np.linalg.qr(rng.standard_normal((100, 100)))[0]
    x /= x.std(axis=0)
    train = x[:1500], y[:1500] * (rng.random(1500) >= rate)
    ours = RobustLearner().learn(TableOracle(*train)).hypothesis
    peer = LogisticRegression().fit(*train)
    errors = [np.mean(model.predict(x[1500:]) != y[1500:]) for model in (ours, peer)]
    assert errors[0] < ratio * errors[1]


def test_intervals_are_narrow_at_a_sharp_boundary_and_wide_under_overlap():
    sharp = RobustLearner().learn(TableOracle(*table(ClassFlips(0.05, 0.4))))
    assert sharp.transition_matrix == pytest.approx(ClassFlips(0.05, 0.4).transition, abs=0.05)
    assert (sharp.transition_high - sharp.transition_low).max() < 0.06
    soft = RobustLearner().learn(TableOracle(*table(OverlappingClasses(0.2))))
    assert soft.transition_low[0, 1] == 0
    assert soft.transition_high[0, 1] > 0.15


@pytest.mark.parametrize("dimension", [3, 120], ids=["whole curvature", "factored"])
def test_many_classes(dimension):
    inputs = Gaussian(np.zeros(dimension), np.eye(dimension))
    world = World(inputs, LinearClassifier(np.eye(4, dimension)))
    flips = 0.7 * np.eye(4) + 0.3 * np.roll(np.eye(4), 1, axis=1)
    x, y = table(TransitionFlips(flips), world, rows=6000)
    fit = RobustLearner("class-conditional").learn(TableOracle(x, y))
    assert np.mean(fit.hypothesis.predict(x) != world.labels(x)) < (0.02 if dimension < 9 else 0.2)
    assert fit.transition_matrix == pytest.approx(flips, abs=0.1)


@pytest.mark.parametrize(
    "oracle",
    [
        lambda: ExactOracle(Atoms(WORLD.inputs.sample(2000, rng=0)), WORLD.target, rate=0.2),
        lambda: NoisyOracle(WORLD.inputs, WORLD.target, model=MassartNoise(0.3), rng=0),
        lambda: NoisyOracle(WORLD.inputs, WORLD.target, 0.2, samples=8000, rng=0),
        lambda: TableOracle(*table(UniformFlips(0.2), rows=60_000), rng=0),
    ],
    ids=["exact", "open-ended", "noise undone", "started on a part"],
)
def test_backends(oracle):
    source = oracle()
    assert WORLD.error(RobustLearner().learn(source).hypothesis) < 0.02
    assert source.can_refine or source.remaining == 0


def test_units_offsets_and_one_wild_value_change_nothing():
    x, y = table(UniformFlips(0.2))
    moved = np.column_stack([x * [1e-8, 1, 1e6] + [0, 1e9, 0], np.ones(len(x)), x[:, 0] > 3])
    moved[0, 0] = 1e6
    predicted = RobustLearner().learn(TableOracle(moved, y)).hypothesis.predict(moved)
    assert np.mean(predicted != WORLD.labels(x)) < 0.015


@pytest.mark.parametrize("learner", [RobustLearner(), MassartLearner()])
def test_fragments_and_counts_are_refused(learner):
    counts = CountsOracle(
        [CountTable((0,), [[0]], [[5, 1], [1, 5]])], reference=Gaussian([0], [[1]])
    )
    for oracle in (ExactOracle(WORLD.inputs, WORLD.target, visible=1), counts):
        with pytest.raises(ValueError, match="needs whole examples"):
            learner.learn(oracle)


def test_wrong_label_chances_follow_bayes_rule():
    chances = other_class_chances(np.array([[0.2, 0.8]]), [[0.9, 0.1], [0.4, 0.6]], [0])
    assert chances[0] == pytest.approx([0, 0.32 / (0.32 + 0.18)])


def test_flips_too_rare_to_tell_apart_leave_the_likeliest_class_to_the_rule():
    flips = [[1, 0, 0], [1e-5, 1, 0], [1e-8, 0, 1]]
    [chances] = other_class_chances(np.array([[1e-9, 0.1, 0.9]]), flips, [0])
    assert chances == pytest.approx([0, 0.1, 0.9], abs=1e-4)


@pytest.mark.parametrize("loss", [FlipLikelihood(), FlipLikelihood(0.1, 0.3), SigmoidLoss()])
def test_slopes_are_derivatives_and_agree_with_many_classes(loss):
    margins, y = np.linspace(-6, 6, 20), np.arange(20) % 2
    rows, chances = loss(margins, y), softmax([0 * margins, margins], axis=0)
    change = loss(margins + 1e-5, y).value - loss(margins - 1e-5, y).value
    assert rows.slope == pytest.approx(change / 2e-5, abs=1e-6)
    many = many_class.sigmoid_loss(chances, y)
    if isinstance(loss, FlipLikelihood):
        flips = ClassFlips(loss.negative, loss.positive).transition
        many = many_class.flip_likelihood(chances, y, flips)
        assert many_class.flip_information(chances, flips, [1], [1])[0] == pytest.approx(
            rows.curvature
        )
    assert many.slopes[1] == pytest.approx(rows.slope)


def with_margin(seed, margin=0.2):
    rng = np.random.default_rng(seed)
    x, v = rng.standard_normal((200, 2)), rng.standard_normal(3) * [1, 1, 0.2]
    u, v = np.column_stack([x, np.ones(len(x))]), v / np.linalg.norm(v)
    kept = np.abs(u @ v) >= margin * np.linalg.norm(u, axis=1)
    return World(Atoms(x[kept]), Halfspace(v[:-1], -v[-1])), v


def test_the_massart_proofs_inequality_holds_at_every_input():
    (world, v), rate, rng = with_margin(0), 0.3, np.random.default_rng(1)
    x = world.inputs.points
    y, flips = world.labels(x), rng.choice([0, rate], len(x))
    for w in rng.standard_normal((50, 3)) / 2:
        right, wrong = (leaky_gradient(rate, 0.2, w, x, each) @ (w - v) * 10 for each in (y, 1 - y))
        errors = np.where(Halfspace(w[:-1], -w[-1]).predict(x) == y, flips, 1 - flips)
        assert ((1 - flips) * right + flips * wrong >= 2 * (errors - rate) - 1e-12).all()


def test_the_massart_learner_keeps_its_bound_against_any_answers():
    worlds = st.integers(0, 20).map(lambda seed: with_margin(seed)[0])
    learner, noise = MassartLearner(0.05, 0.2, 0.05), st.just(MassartNoise(0.05))
    check_learner(learner, 0.05, goal="rate", worlds=worlds, noise=noise, examples=2, runs=10)


def test_the_massart_guarantee_must_be_earned():
    world, learner = with_margin(0)[0], MassartLearner(0.1, 0.2, max_steps=30)
    assert learner.learn(
        ExactOracle(world.inputs, world.target, model=MassartNoise(0.1))
    ).guaranteed
    assert learner.learn(TableOracle(*table(MassartNoise(0.1), world, 100))).guaranteed is False
    too_noisy = learner.learn(TableOracle(*table(UniformFlips(0.3), world)))
    assert (too_noisy.guaranteed, too_noisy.status) == (False, "iteration limit")
