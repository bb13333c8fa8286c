"""The tolerances that the proofs for conjunctions, decision lists and boxes rest on."""

import attrs
import numpy as np
import pytest

from oracles import AxisBox, BooleanCube, Box, Conjunction, ExactOracle, OracleWrapper
from sqlearn import BoxLearner, ConjunctionLearner, DecisionListLearner, Fit
from sqlearn.learners.unknown_rate.search import GuessedRun, RateSearch, gain_at
from sqlearn.learners.unknown_rate.shared import SharedOracle

EPSILON = 0.2
BITS = BooleanCube(3), Conjunction([0], [1])
SQUARE = Box([0, 0], [1, 1]), AxisBox([0.2, 0.2], [0.7, 0.7])


class Stating(OracleWrapper):
    """Exact answers that claim this tolerance."""

    def __init__(self, oracle, tolerance):
        super().__init__(oracle)
        self.tolerance = tolerance

    def answer_round(self, request):
        answers = super().answer_round(request)
        stated = [attrs.evolve(answer, tolerance=self.tolerance) for answer in answers]
        return attrs.evolve(answers, answers=stated)


@pytest.mark.parametrize(
    ("kind", "world", "needed"),
    [
        (ConjunctionLearner, BITS, EPSILON / 8),
        (DecisionListLearner, BITS, EPSILON / 8),
        (BoxLearner, SQUARE, EPSILON / (4 * 2 * 80)),
    ],
)
@pytest.mark.parametrize("factor", [0.99, 1.01])
def test_the_guarantee_is_earned_just_up_to_the_tolerance_of_the_proof(kind, world, needed, factor):
    fit = kind(EPSILON).learn(Stating(ExactOracle(*world), factor * needed))
    assert fit.guaranteed == (factor < 1)


def test_under_noise_half_of_epsilon_is_left_for_choosing_among_the_runs():
    aims = set()

    @attrs.frozen
    class Watched(ConjunctionLearner):
        def learn_clean(self, oracle):
            aims.add(self.epsilon)
            return Fit(BITS[1])

    Watched(EPSILON).learn(ExactOracle(*BITS, rate=0.1, bound=0.2))
    assert aims == {EPSILON / 2}


def test_a_sweep_is_complete_only_once_every_gain_is_within_reach_of_a_run():
    gains = []

    class Recorded(RateSearch):
        def run_at(self, shared, rates, budget):
            gains.append(gain_at(rates[0]))
            return GuessedRun(Fit(BITS[1], guaranteed=True), reach=0.1, fresh=False)

    oracle = ExactOracle(*BITS, rate=0.1, bound=0.4)
    _, proven_below = Recorded(None, oracle, EPSILON, 1, 1).sweep(SharedOracle(oracle, 5), np.inf)
    assert proven_below == np.inf
    assert np.abs(np.linspace(1, 5, 1000)[:, None] - gains).min(axis=1).max() <= 0.1 + 1e-9
