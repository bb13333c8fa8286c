import json
import pickle

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

import oracles
from oracles import (
    Atoms,
    BoundaryFlips,
    CellQuery,
    DecoyFlips,
    ExactOracle,
    Gaussian,
    Halfspace,
    LinearClassifier,
    MaliciousExamples,
    OneSidedFlips,
    OverlappingClasses,
    PairFlips,
    Poison,
    Query,
    RegionFlips,
    World,
)
from sqlearn import Fit, LikelihoodLearner, WorstNoise, corrupt, worst_noise
from sqlearn.experiments.robustness.attacks import ADVERSARIES, Survey
from sqlearn.experiments.robustness.corruption import CodedLabels
from sqlearn.experiments.robustness.worst_noise import replayed
from tests.margins import margin

SKEWED = World(Gaussian.correlated(3, 0.5), Halfspace([1, -2, 0.5], 0.3))
POINTS = np.random.default_rng(0).normal(size=(40, 3))
THREE = World(Atoms(POINTS), LinearClassifier(np.eye(3)))


def error_without_sampling(model, x, y):
    """Of a logistic regression that sees each row's label flipped by just its chance."""
    flipped = model.flip_rates(x, y, SKEWED)
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    fitted = LogisticRegression().fit(np.r_[x, x], np.r_[y, 1 - y], np.r_[1 - flipped, flipped])
    return 1 - fitted.score(x, y)


def test_it_finds_the_massart_noise_that_breaks_logistic_regression():
    worst = worst_noise(LogisticRegression(), SKEWED, samples=5000, fits=6, trials=3)
    x = SKEWED.inputs.nodes(2**13).points
    usual, found = (
        error_without_sampling(model, x, SKEWED.labels(x))
        for model in (oracles.MassartNoise(0.3), worst.model)
    )
    assert usual < 0.07 < 0.14 <= found
    assert worst.fits == 9
    assert repr(worst.model) in repr(worst)


def test_it_attacks_an_sq_learner_and_repeats_itself():
    first, second = (
        worst_noise(LikelihoodLearner(), SKEWED, samples=5000, fits=3, trials=1) for _ in range(2)
    )
    assert first == second
    exact = ExactOracle(SKEWED.inputs, SKEWED.target, model=first.model, visible=1)
    assert SKEWED.error(LikelihoodLearner(rng=0).learn(exact).hypothesis) >= 0.14


def test_on_a_table_it_attacks_in_the_table_s_own_units_and_replays_there():
    x, y = SKEWED.sample(1500, rng=0)
    X, labels = x * [1e-3, 1, 1e4] + [5, 0, 1e9], np.array(["well", "ill"])[y]
    worst = worst_noise(LinearDiscriminantAnalysis(), (X, labels), fits=4, trials=2)
    y = CodedLabels.of(X, labels).codes
    assert error_without_sampling(worst.model, X, y) > 0.1
    changed, chances = (
        corrupt(X, labels, worst.model, rng=0).changed,
        worst.model.flip_rates(X, y, SKEWED),
    )
    assert not changed[chances == 0].any()
    assert abs(changed[chances > 0].mean() - 0.3) <= margin(np.count_nonzero(chances)) < 0.3


def test_the_error_is_not_the_search_s_lucky_maximum():
    class Guesser:
        def __init__(self, rng):
            self.rng = rng

        def learn(self, oracle):
            return Fit(Halfspace(self.rng.normal(size=3)))

    worst = worst_noise(Guesser, SKEWED, "class-conditional", trials=300)
    assert abs(worst.error - 0.5) <= margin(300)


@pytest.mark.parametrize("world", [SKEWED, THREE], ids=["two", "three"])
@pytest.mark.parametrize("family", ADVERSARIES)
def test_every_instance_stays_in_its_family_and_replays(family, world):
    rng = np.random.default_rng(0)
    survey, (x, y) = Survey.of(world, rng), world.sample(200, rng=rng)
    for _, guess in zip(range(14), ADVERSARIES[family](survey, 0.3, rng), strict=False):
        model = guess.mutated(1, rng).model(survey, 0.3)
        if isinstance(model, MaliciousExamples):
            assert (family, model.rate) == ("malicious", 0.3)
        else:
            assert model.flip_rates(x, y, world).max() <= 0.3 + 1e-12
        assert (model.transition is not None) == (family == "class-conditional")
        assert eval(repr(model), vars(oracles).copy()) == model
        assert pickle.loads(pickle.dumps(model)) == model
        assert replayed(json.loads(json.dumps(WorstNoise(model, (), 0).recipe))) == model


@pytest.mark.parametrize(
    "model",
    [
        DecoyFlips(0.3, LinearClassifier(np.eye(3)[[1, 0, 2]], [0, 0.5, 0])),
        RegionFlips(0.3, Halfspace([1, 1, 0])),
        MaliciousExamples(0.3, Poison([1, 0, 0], 2, 0.5)),
        BoundaryFlips(0.3),
        OverlappingClasses(0.3),
        PairFlips(0.3),
        OneSidedFlips(0.3, to=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_among_three_classes_rows_cells_and_means_describe_one_law(model):
    cells = CellQuery((0,), [[0.2]], 0.01)
    oracle = ExactOracle(THREE.inputs, THREE.target, model=model, corrected=False)

    def indicators(x, y):
        return (3 * (x[:, 0] >= 0.2) + y)[:, None] == np.arange(6)

    table, means = oracle.ask([cells, Query(indicators, (0,), 0.01)])
    x, y = model.corrupt(*THREE.sample(100_000, rng=0), THREE, rng=1)
    assert table.value.ravel() == pytest.approx(means.value)
    assert np.abs(indicators(x, y).mean(axis=0) - means.value).max() <= margin(len(y))


def test_flips_by_class_go_where_they_say():
    assert PairFlips(0.25).transition_among(3)[2].tolist() == [0.25, 0, 0.75]
    assert OneSidedFlips(0.25).transition_among(3)[:, 0].tolist() == [1, 0.25, 0.25]


class Fussy:
    """Gives up when the share of positive labels is above ``most``."""

    def __init__(self, most):
        self.most = most

    def learn(self, oracle):
        if oracle.ask([Query(lambda x, y: y, (), 0.02)])[0].value > self.most:
            raise ValueError("Too many positives.")
        return Fit(SKEWED.target)


def test_making_a_fit_raise_is_the_worst_harm_and_is_reported():
    worst = worst_noise(Fussy(0.55), SKEWED, "class-conditional", trials=2)
    assert (worst.model, worst.error) == (oracles.ClassFlips(0.3, 0), 1)
    assert "2 raised" in repr(worst)
    with pytest.raises(ValueError, match=r"Every fit raised.*Too many"):
        worst_noise(Fussy(0), SKEWED, "class-conditional")


@pytest.mark.parametrize(
    ("options", "message"),
    [({"noise": "uniform"}, "Choose one of"), ({"rate": 0.5}, "rate=0.5"), ({"fits": 1}, "fits=1")],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        worst_noise(LogisticRegression(), SKEWED, **options)
