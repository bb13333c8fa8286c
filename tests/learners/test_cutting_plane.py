import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from oracles import (
    AdversarialOracle,
    Atoms,
    BooleanCube,
    Box,
    CellQuery,
    CountsOracle,
    CountTable,
    ExactOracle,
    Gaussian,
    Halfspace,
    Mixture,
    NoisyOracle,
    OracleWrapper,
    Product,
    SampleOracle,
    TableOracle,
    random_halfspace,
)
from sqlearn import CuttingPlaneLearner
from sqlearn.cells.formulas import FormulaMoments, parts_of
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.cells.scaling import NodeMoments, Scaling
from sqlearn.experiments.robustness.worst_case import worst_answers
from sqlearn.learners.cutting_plane import search
from sqlearn.learners.cutting_plane.certificate import certified_error
from sqlearn.learners.cutting_plane.moments import CoarseChow, moment_queries

LEARNER = CuttingPlaneLearner(epsilon=0.05, rng=0)
GAUSSIAN = Gaussian.correlated(4, 0.6)
TARGET = Halfspace([1, -2, 0.5, 0], 0.7)
PROVABLE = {
    "gaussian": GAUSSIAN,
    "odd scales": Gaussian([1e6, 5, -3], np.diag([1e-4, 0, 1e4])),
    "singular": Gaussian([0, 0, 0], [[1, 1, 0], [1, 1, 0], [0, 0, 1]]),
    "box": Box([0, -1, 1e6, 2], [1, 5, 1e6 + 1, 2]),
    "wide box": Box(np.zeros(10), np.arange(1, 11)),
    "mixture": Mixture([Gaussian.correlated(3, 0.6), Gaussian([3, 0, -1], np.eye(3) / 4)], [3, 1]),
    "boolean": BooleanCube(6),
    "grid": Atoms([[i, j, i + j, 7] for i in range(4) for j in range(4)]),
}
ORACLES = {
    "exact": (0, lambda *world: ExactOracle(*world, visible=1)),
    "sampled": (0, lambda *world: SampleOracle(*world, visible=1, rng=0)),
    "rate known": (0.45, lambda *world: NoisyOracle(*world, rate=0.45, visible=1, rng=0)),
    "bounded": (0.3, lambda *world: NoisyOracle(*world, rate=0.3, bound=0.4, visible=1, rng=0)),
    "adversary": (0, lambda *world: AdversarialOracle(ExactOracle(*world), "no signal")),
}


def error(fit, inputs=GAUSSIAN, target=TARGET):
    return inputs.disagreement(target, fit.hypothesis).value


def fragments(x, rng):
    return np.where(rng.integers(x.shape[1], size=(len(x), 1)) == np.arange(x.shape[1]), x, np.nan)


@pytest.mark.parametrize("backend", ORACLES)
@pytest.mark.parametrize("name", PROVABLE)
def test_open_ended_oracles_give_the_error_the_rate_and_the_guarantee(name, backend):
    inputs, (rate, build) = PROVABLE[name], ORACLES[backend]
    target = random_halfspace(inputs, rng=1)
    fit = LEARNER.learn(build(inputs, target))
    assert (fit.guaranteed, fit.status) == (True, "converged")
    assert error(fit, inputs, target) <= 0.05
    if backend == "bounded":  # The rate is fitted. On exact answers, only the search adds error.
        fit = LEARNER.learn(ExactOracle(inputs, target, rate=rate, bound=0.4))
    assert fit.noise_rate == pytest.approx(rate, abs=0.01 if backend == "bounded" else 1e-12)


@pytest.mark.parametrize("threshold", [-50, 2.5, 4, 50])
def test_rare_and_constant_targets(threshold):
    target = Halfspace(TARGET.weights, threshold)
    fit = LEARNER.learn(ORACLES["bounded"][1](GAUSSIAN, target))
    assert fit.guaranteed
    assert error(fit, target=target) <= 0.005


def test_thirty_dimensions_take_a_pilot_round_and_one_sized_for_the_proof():
    inputs = Gaussian.correlated(30, 0.6)
    target = random_halfspace(inputs, rng=0)
    oracle = ORACLES["bounded"][1](inputs, target)
    assert error(LEARNER.learn(oracle), inputs, target) <= 0.05
    assert (oracle.ledger.rounds, oracle.ledger.queries) == (2, 90)
    assert oracle.ledger.samples < 1e9


def test_tails_too_heavy_for_moments_are_reported_or_refused():
    target = Halfspace([1, 1], 1)
    inputs = Product([stats.lognorm(3), stats.norm()])
    fit = LEARNER.learn(ORACLES["bounded"][1](inputs, target))
    assert error(fit, inputs, target) > 0.05
    assert fit.status == "precision limit"
    assert "contradict" in fit.note
    with pytest.raises(ValueError, match="no finite variance"):
        LEARNER.learn(ExactOracle(Product([stats.cauchy(), stats.norm()]), target))


def test_a_coarse_epsilon_starts_no_numerical_proof():
    oracle = SampleOracle(Product([stats.uniform()] * 2), Halfspace([1, 1], 0.8), visible=1, rng=0)
    assert "too coarse" in CuttingPlaneLearner(0.2, rng=0).learn(oracle).note
    assert oracle.ledger.rounds == 1


def test_other_distributions_are_learned_and_proved_only_with_fine_cells():
    inputs, target = Product([stats.uniform()]), Halfspace([1], 0.3)
    for cells, proved in [(None, False), (2000, True)]:
        fit = CuttingPlaneLearner(0.2, cells=cells, rng=0).learn(ExactOracle(inputs, target))
        assert (fit.guaranteed, fit.status) == (proved, "converged")
        assert error(fit, inputs, target) <= 0.02


def small_inputs(kind, d, rng):
    gaussian = Gaussian.correlated(d, rng.uniform(-0.9, 0.9))
    box = Box(-rng.random(d), 3 * rng.random(d))
    other = Gaussian(2 * rng.standard_normal(d), np.diag(rng.integers(0, 3, d) / 4))
    return {
        "gaussian": gaussian,
        "box": box,
        "mixture": Mixture([gaussian, Mixture([other, box])], rng.random(2) + 0.1),
        "atoms": Atoms(rng.integers(-3, 4, (12, d)), rng.random(12) ** 3 + 0.01),
    }[kind]


@pytest.mark.parametrize("kind", ["gaussian", "box", "mixture", "atoms"])
@settings(max_examples=40)
@given(st.integers(1, 3), st.floats(-5, -1), st.integers(2, 80), st.integers(0, 9999))
def test_the_certificate_covers_any_hypothesis_against_an_adversary(kind, d, digits, cells, seed):
    rng = np.random.default_rng(seed)
    inputs = small_inputs(kind, d, rng)
    scaling, truth = Scaling(inputs, range(d)), rng.standard_normal(d + 1)
    weights = truth + 10 ** rng.uniform(-2, 0) * rng.standard_normal(d + 1)
    target, hypothesis = scaling.halfspace(truth), scaling.halfspace(weights)
    # The adversary makes the answers look as much like the hypothesis's own as it may.
    rate, fitted = rng.integers(2) * (rng.uniform(0, 0.3) + np.array([0, rng.uniform(0, 0.01)]))
    exact, decoy = (
        ExactOracle(inputs, h, rate=r, bound=0.4) for h, r in [(target, rate), (hypothesis, fitted)]
    )
    partitions = coordinate_partitions(exact, cells)
    if kind == "atoms":
        model = NodeMoments(scaling, partitions, inputs.support)
    else:
        model = FormulaMoments(parts_of(scaling), partitions)
    adversary = AdversarialOracle(exact, "decoy", decoy=decoy)
    chow = CoarseChow.of(model, adversary.ask(moment_queries(adversary, model, 10**digits)).answers)
    bound = certified_error(chow, weights, 1 - 2 * fitted, 0.05, 0.2 if rate else 1)
    error = inputs.disagreement(target, hypothesis)
    assert error.value <= bound + error.tolerance


@pytest.mark.parametrize("name", ["gaussian", "box", "mixture"])
def test_the_worst_answers_found_neither_break_nor_withhold_the_proof(name):
    inputs = PROVABLE[name]
    target = random_halfspace(inputs, rng=2)
    exact = ExactOracle(inputs, target, rate=0.3, bound=0.4)
    worst = worst_answers(LEARNER, exact, target, attempts=8, rng=0)
    assert (worst.fit.guaranteed, worst.fit.status) == (True, "converged")
    assert worst.error <= LEARNER.epsilon


def test_a_budget_or_an_oracle_of_cells_alone_can_earn_the_proof():
    class OnlyCells(OracleWrapper):
        def can_answer(self, query):
            return isinstance(query, CellQuery)

    assert LEARNER.learn(OnlyCells(ExactOracle(GAUSSIAN, TARGET))).guaranteed
    for inputs, samples in [(GAUSSIAN, 10**7), (Box(-np.ones(4), np.ones(4)), 10**11)]:
        oracle = NoisyOracle(inputs, TARGET, rate=0.3, visible=1, samples=samples, rng=0)
        assert LEARNER.learn(oracle).guaranteed


def test_off_gaussians_the_engine_works_in_every_dimension(monkeypatch):
    dimensions, vaidya = [], search.vaidya
    monkeypatch.setattr(
        search, "vaidya", lambda cut, n, **limits: dimensions.append(n) or vaidya(cut, n, **limits)
    )
    inputs = PROVABLE["mixture"]
    LEARNER.learn(ExactOracle(inputs, random_halfspace(inputs, rng=0)))
    assert max(dimensions) == inputs.dimension + 1


@pytest.mark.parametrize(("samples", "status"), [(300, "budget exhausted"), (10**6, "converged")])
def test_a_fixed_budget_says_whether_it_sufficed(samples, status):
    oracle = NoisyOracle(GAUSSIAN, TARGET, rate=0.3, bound=0.4, visible=1, samples=samples, rng=0)
    fit = LEARNER.learn(oracle)
    assert (fit.guaranteed, fit.status) == (False, status)
    assert error(fit) <= (0.05 if status == "converged" else 0.5)
    assert LEARNER.learn(oracle).hypothesis == fit.hypothesis  # Spent examples still give cells.


def test_a_collinear_heavy_tailed_table():
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(size=(30_000, 3))
    x = np.column_stack([sizes, sizes.sum(axis=1) + 1e-4 * rng.standard_normal(30_000)])
    y = sizes @ [1, -1, 0.5] > 0.5
    oracle = TableOracle(fragments(x[:20_000], rng), y[:20_000], reference=x[20_000:])
    fit = LEARNER.learn(oracle)
    assert np.mean(fit.hypothesis.predict(x) != y) <= LEARNER.epsilon
    assert not fit.guaranteed
    assert "unmodelled" in fit.note


def test_published_counts_with_one_lopsided_edge_each():
    edges = [[0.8]]  # The counts are the expected ones, so nothing here is left to chance.
    answers = ExactOracle(GAUSSIAN, TARGET).ask([CellQuery((i,), edges) for i in range(4)])
    counts = [np.round(200_000 * answer.value) for answer in answers]
    tables = [CountTable((i,), edges, table) for i, table in enumerate(counts)]
    fit = LEARNER.learn(CountsOracle(tables, reference=GAUSSIAN, bound=0.2))
    assert error(fit) <= 0.02
    assert fit.noise_rate <= 0.02

    fit = LEARNER.learn(CountsOracle(tables[:3], reference=GAUSSIAN, bound=0.2))
    assert fit.hypothesis.weights[3] == 0
    assert "never shown" in fit.note


def test_clean_labels_that_no_halfspace_gives_earn_nothing():
    class Band:
        def predict(self, x):
            return (np.abs(x[:, 0] - 0.2) < 1).astype(int)

    fit = LEARNER.learn(SampleOracle(Gaussian.correlated(2), Band(), samples=10**6, rng=0))
    assert not fit.guaranteed
    assert "contradict" in fit.note


@pytest.mark.parametrize("options", [{"epsilon": 0}, {"cells": 1}, {"tolerance": -1.0}])
def test_bad_options_fail_at_construction(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        CuttingPlaneLearner(**options)
