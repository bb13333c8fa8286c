"""The same learner on every kind of oracle."""

import numpy as np
import pytest

from oracles import (
    AdversarialOracle,
    Atoms,
    BooleanCube,
    Box,
    ExactOracle,
    Gaussian,
    Halfspace,
    NoisyOracle,
    SampleOracle,
    random_halfspace,
)
from sqlearn import LikelihoodLearner
from sqlearn.theory.cramer_rao import cramer_rao_error

INPUTS, TARGET = Gaussian.correlated(4, 0.5), Halfspace([1, -2, 0.5, 1], 0.3)
ORACLES = {
    "exact": lambda: ExactOracle(INPUTS, TARGET),
    "adversarial": lambda: AdversarialOracle(ExactOracle(INPUTS, TARGET)),
    "open-ended": lambda: SampleOracle(INPUTS, TARGET, visible=1, rng=0),
    "pairs": lambda: SampleOracle(INPUTS, TARGET, visible=2, samples=10**5, rng=0),
    "whole examples": lambda: SampleOracle(INPUTS, TARGET, samples=10**5, rng=0),
    "known rate": lambda: NoisyOracle(INPUTS, TARGET, rate=0.3, visible=1, rng=0),
    "unknown rate": lambda: NoisyOracle(INPUTS, TARGET, rate=0.3, bound=0.4, visible=1, rng=0),
}


@pytest.mark.parametrize("name", ORACLES)
def test_every_backend_reaches_the_default_epsilon(name):
    oracle = ORACLES[name]()
    fit = LikelihoodLearner(rng=0).learn(oracle)
    assert INPUTS.disagreement(fit.hypothesis, TARGET).value < 0.02
    assert fit.noise_rate == pytest.approx(0.3 if "rate" in name else 0, abs=0.01)
    assert (fit.status, fit.guaranteed) == ("converged", False)
    assert oracle.ledger.rounds == 1 or not oracle.can_refine


@pytest.mark.parametrize(
    "inputs",
    [
        Gaussian([0], [[1]]),
        Gaussian([5, 1e6], [[1e-12, 0], [0, 4]]),
        Gaussian([0, 0, 0], [[1, 1, 0], [1, 1, 0], [0, 0, 1]]),
        Gaussian([0, 1], [[1, 0], [0, 0]]),
        Box([0, 0, 0], [1, 2, 3]),
        BooleanCube(8),
        Atoms(np.random.default_rng(0).normal(size=(12, 2))),
    ],
    ids=["line", "scaled", "singular", "constant", "box", "cube", "atoms"],
)
@pytest.mark.parametrize("seed", range(3))
def test_an_unknown_rate_is_found_on_awkward_inputs(inputs, seed):
    target = random_halfspace(inputs, rng=seed)
    oracle = NoisyOracle(inputs, target, rate=0.3, bound=0.4, visible=1, samples=10**9, rng=seed)
    fit = LikelihoodLearner(rng=0).learn(oracle)
    assert inputs.disagreement(fit.hypothesis, target).value < 0.01
    assert fit.noise_rate == pytest.approx(0.3, abs=0.01)


def test_a_budget_is_used_whole_and_a_smaller_epsilon_asks_for_more():
    budget = SampleOracle(INPUTS, TARGET, visible=1, samples=12_345, rng=0)
    LikelihoodLearner(epsilon=0.4).learn(budget)
    assert budget.ledger.samples == 12_345
    loose, tight = ORACLES["open-ended"](), ORACLES["open-ended"]()
    LikelihoodLearner(epsilon=0.1).learn(loose)
    LikelihoodLearner(epsilon=0.01).learn(tight)
    assert tight.ledger.samples > 10 * loose.ledger.samples


def test_the_error_is_at_the_cramer_rao_limit():
    """One error's SD is under 0.6 of its mean, so 25% is 4.2 SDs: a false alarm of about 3e-5."""

    def mean_error(samples):
        oracles = (
            NoisyOracle(INPUTS, TARGET, rate=0.2, bound=0.4, visible=1, samples=samples, rng=seed)
            for seed in range(100)
        )
        fits = map(LikelihoodLearner(rng=0).learn, oracles)
        return np.mean([INPUTS.disagreement(fit.hypothesis, TARGET).value for fit in fits])

    limit = cramer_rao_error(INPUTS, TARGET, samples=10**6, noise_rate=0.2)
    assert mean_error(10**6) == pytest.approx(limit, rel=0.25)
    assert mean_error(10**6 // 3) > 1.25 * limit


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 0}, "epsilon"),
        ({"noise_rate": 0.5}, "noise_rate"),
        ({"prevalence": 1}, "prevalence"),
        ({"prevalence": 0.01, "noise_rate": 0.05}, "impossible"),
        ({"matched": [0]}, "give prevalence"),
        ({"categorical": [0], "banded": [0]}, "choose one"),
        ({"banded": 1}, "list of coordinates"),
        ({"banded": [4]}, "no feature 4"),
        ({"categorical": [0]}, "Code its levels"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        LikelihoodLearner(**options).learn(ExactOracle(INPUTS, TARGET))
