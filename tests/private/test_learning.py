"""The shipped learners on the private and reusable oracles."""

import numpy as np
import pytest

import sqlearn
from oracles import (
    ClassFlips,
    Gaussian,
    Halfspace,
    LinearClassifier,
    LocalPrivateOracle,
    NoisyOracle,
    PrivateOracle,
    ReusableOracle,
    SampleOracle,
    TableOracle,
    UnanswerableQuery,
    World,
)

INPUTS = Gaussian.correlated(3, 0.4)
WORLD = World(INPUTS, Halfspace([1, -2, 0.5], 0.3))


def central(oracle, **options):
    return PrivateOracle(oracle, privacy=(1, 1e-6), **options)


def local(oracle):
    return LocalPrivateOracle(oracle, privacy=2)


@pytest.mark.parametrize(
    ("wrap", "samples"), [(central, 10**5), (local, 10**12), (ReusableOracle, 10**5)]
)
@pytest.mark.parametrize(
    "name", ["CoverLearner", "LikelihoodLearner", "CuttingPlaneLearner", "GradientLearner"]
)
def test_learners_of_fragments_run_unchanged(name, wrap, samples):
    oracle = wrap(SampleOracle(INPUTS, WORLD.target, visible=1, samples=samples, rng=0))
    assert WORLD.error(getattr(sqlearn, name)().learn(oracle).hypothesis) < 0.05


@pytest.mark.parametrize(("wrap", "error"), [(central, 0.006), (local, 0.06)])
@pytest.mark.parametrize("name", ["LikelihoodLearner", "RobustLearner"])
def test_whole_rows_take_few_answers_and_claim_no_interval(name, wrap, error):
    oracle = wrap(SampleOracle(INPUTS, WORLD.target, samples=20_000, rng=0))
    fit = getattr(sqlearn, name)(rng=0).learn(oracle)
    assert WORLD.error(fit.hypothesis) < error
    assert oracle.ledger.queries <= 4
    assert not fit.guaranteed
    assert "no intervals" in fit.note


@pytest.mark.parametrize(
    "learner",
    [sqlearn.LikelihoodLearner(noise="class-conditional", rng=0), sqlearn.RobustLearner(rng=0)],
)
def test_flips_by_class_are_found(learner):
    flips = ClassFlips(0.05, 0.3)
    inner = NoisyOracle(INPUTS, WORLD.target, model=flips, corrected=False, samples=50_000, rng=0)
    fit = learner.learn(central(inner))
    assert WORLD.error(fit.hypothesis) < 0.02
    assert np.allclose(fit.transition_matrix, flips.transition, atol=0.04)


def test_a_learner_of_many_rounds_divides_the_privacy():
    oracle = central(SampleOracle(INPUTS, WORLD.target, samples=20_000, rng=0))
    fit = sqlearn.MassartLearner(rate=0.1).learn(oracle)
    assert oracle.ledger.rounds > 2
    assert WORLD.error(fit.hypothesis) < 0.2


def test_three_classes():
    world = World(INPUTS, LinearClassifier(np.eye(3), [0, 0.3, -0.3]))
    oracle = central(SampleOracle(INPUTS, world.target, samples=20_000, rng=0))
    assert world.error(sqlearn.RobustLearner(rng=0).learn(oracle).hypothesis) < 0.02


def test_weights_are_unbiased_though_gradients_are_shortened():
    rng = np.random.default_rng(0)
    x = INPUTS.sample(10**5, rng=rng) * [1, 100, 0.01] + [0, 500, 0]
    y = rng.logistic(size=len(x)) < x @ [1, -0.02, 50] + 9
    reference = INPUTS.sample(5000, rng=rng) * [1, 100, 0.01] + [0, 500, 0]
    fit = sqlearn.LikelihoodLearner(rng=0).learn(central(TableOracle(x, y, reference=reference)))
    # Their standard errors are under 2.5%, and the noise without a seed is far less.
    assert np.allclose(fit.hypothesis.weights, [1, -0.02, 50], rtol=0.15)


def test_fragments_that_are_not_declared_fall_back_on_cells():
    x, y = WORLD.sample(10**5, rng=0)
    x[np.arange(len(x))[:, None] % 3 != np.arange(3)] = np.nan
    fit = sqlearn.LikelihoodLearner(rng=0).learn(central(TableOracle(x, y, reference=INPUTS)))
    assert len(fit.tables) == 3
    assert WORLD.error(fit.hypothesis) < 0.1
    with pytest.raises(UnanswerableQuery, match="Hardly any rows"):
        sqlearn.RobustLearner().learn(central(TableOracle(x, y, reference=INPUTS)))
