"""One contract for every backend, and one claim for every halfspace learner."""

import pytest

from oracles import NOISE_FAMILIES, ExactOracle, NoisyOracle
from sqlearn.testing import check_learner, check_oracle
from tests.testing.subjects import BACKENDS, EPSILON, LEARNERS, learner


# Each takes a seed of its own, so that together they meet many more worlds.
@pytest.mark.parametrize(("seed", "name"), list(enumerate(BACKENDS)))
def test_backend_keeps_the_promise(seed, name):
    assert check_oracle(BACKENDS[name], examples=15, rng=seed).cases == 15


@pytest.mark.parametrize(
    ("name", "classes"),
    [("exact", 1), ("sampled, whole", 1), ("exact", 3), ("noisy, known", 3), ("noisy, bounded", 4)],
)
def test_backend_keeps_the_promise_for_any_number_of_classes(name, classes):
    assert check_oracle(BACKENDS[name], classes=classes, examples=4).cases == 4


@pytest.mark.parametrize(("seed", "family"), list(enumerate(NOISE_FAMILIES)))
def test_answers_under_uncorrected_noise_are_about_the_observed_examples(seed, family):
    model = NOISE_FAMILIES[family](0.2)

    def make(inputs, target, rng):
        if rng.random() < 0.5:
            return ExactOracle(inputs, target, model=model, corrected=False, visible=1)
        return NoisyOracle(inputs, target, model=model, corrected=False, visible=1, rng=rng)

    assert check_oracle(make, noise=model, examples=6, rng=seed).cases == 6


@pytest.mark.parametrize("name", LEARNERS)
def test_learner_reaches_its_error(name):
    assert check_learner(learner(name), EPSILON, examples=15, runs=3).cases == 15
