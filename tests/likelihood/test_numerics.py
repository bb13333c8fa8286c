"""Each numerical piece against an independent computation."""

import itertools

import attrs
import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from oracles import BooleanCube, Gaussian, Halfspace, SampleOracle
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.conditioning import mean_sigmoid
from sqlearn.cells.layout import MAX_PAIRS, standard_queries, table_foci
from sqlearn.cells.score import implied_auc
from sqlearn.cells.thinning import thinned
from sqlearn.learners.likelihood.estimation import TwoStepEstimator
from sqlearn.learners.likelihood.intervals import Uncertainty
from sqlearn.learners.likelihood.model import CellModel
from sqlearn.learners.likelihood.parameters import FreeClassRates, FreeFlipRate, KnownFlips, Space
from sqlearn.learners.likelihood.population import (
    DesignRows,
    lay_out,
)
from sqlearn.learners.likelihood.prior import Prior, likely_shape
from sqlearn.learners.likelihood.tables import ask_tables
from sqlearn.learners.solver import constrained_step
from sqlearn.theory.cramer_rao import cramer_rao_error

INPUTS = Gaussian([1, -2, 0], [[4, 1, 0.5], [1, 1, 0.2], [0.5, 0.2, 9]])
PARAMETERS = np.array([0.3, -0.25, 0.2, 0.15, 0.1, 0.2])


NOISES = [
    KnownFlips(known=(0.12, 0.08)),
    FreeFlipRate(bounds=(0.4,)),
    FreeClassRates(bounds=(0.45, 0.45)),
]


@pytest.fixture(scope="module")
def population():
    oracle = SampleOracle(INPUTS, Halfspace([1, 1, 1]), visible=1, samples=10**8, rng=0)
    kinds = ["linear"] * 3
    return lay_out(
        INPUTS, ask_tables(oracle, kinds, standard_queries(oracle, kinds, 0.002)), kinds, {}, (), 0
    )


def test_the_normal_mixture_is_the_sigmoid_even_for_rare_risks():
    log_odds, rare = np.linspace(-30, 30, 2001), np.linspace(-13.8, 0, 200)
    assert mean_sigmoid(log_odds, 0.0) == pytest.approx(expit(log_odds), abs=2e-5)
    assert mean_sigmoid(rare, 0.0) == pytest.approx(expit(rare), rel=0.03)


def test_the_closed_form_agrees_with_a_sum_over_points(population):
    nodes, coefficients = INPUTS.nodes(2**18), np.array([2.0, -1.0, 0.5, 0.7])
    cells = CellAverages.of(nodes.points, nodes.weights, population.tables.partitions)
    summed, closed = DesignRows(population.design.matrix(nodes.points), cells), population.averages
    assert population.closed_form
    assert closed.masses == pytest.approx(summed.masses, abs=1e-3)
    assert closed.risks(coefficients) == pytest.approx(summed.risks(coefficients), abs=2e-3)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("averages", ["averages", "rows"])
def test_the_jacobian_is_the_derivative_of_the_rates(population, averages, noise):
    space, at = Space(population.column_covariance, 30, noise), PARAMETERS[: 4 + noise.size]
    model = CellModel(getattr(population, averages), space, np.linspace(0.5, 20, 48))
    differences = approx_fprime(at, lambda near: model.predict(near).rates)
    assert model.jacobian(model.predict(at)) == pytest.approx(differences, abs=1e-4)


@pytest.mark.parametrize("noise", NOISES)
def test_the_priors_descent_is_the_derivative_of_its_penalty(noise):
    at = PARAMETERS[: 4 + noise.size]
    prior = Prior(7.0, Space(np.eye(3), 30, noise), at, np.eye(3) + 0.5, favours_noise=True)
    assert -2 * prior.quadratic()[1] == pytest.approx(approx_fprime(at, prior.penalty), abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_a_constrained_step_is_the_quadratics_minimum(seed):
    rng = np.random.default_rng(seed)
    root, descent = rng.normal(size=(8, 4)), 5 * rng.normal(size=4)
    precision, slack = root.T @ root, rng.random(5)
    normals = np.vstack([rng.normal(size=4), np.eye(2, 4), -np.eye(2, 4)])
    best = minimize(
        lambda step: step @ precision @ step - 2 * descent @ step,
        np.zeros(4),
        constraints={"type": "ineq", "fun": lambda step: slack - normals @ step},
        tol=1e-10,
    )
    assert constrained_step(precision, descent, normals, slack) == pytest.approx(best.x, abs=1e-4)


def test_a_new_model_of_noise_needs_only_its_loadings(population):
    def after_flips(answer):
        return attrs.evolve(answer, frequencies=answer.frequencies @ [[0.95, 0.05], [0.3, 0.7]])

    answers = tuple(map(after_flips, population.tables.answers))
    noisy = attrs.evolve(population, tables=attrs.evolve(population.tables, answers=answers))
    space = Space(
        noisy.column_covariance, noisy.sharpest, FreeClassRates(bounds=(0.45, 0.45), declared=True)
    )
    model = CellModel(noisy.averages, space, np.ones(48))
    solution = TwoStepEstimator(noisy, model, noisy.tables.pooled_rate).estimate().solution
    assert solution.prediction.flips == pytest.approx([0.05, 0.3], abs=0.005)


def test_a_further_term_moves_the_fit_and_narrows_it(population):
    class KnownIntercept:
        def value(self, at):
            return 1e12 * (at.parameters[-1] + 0.2) ** 2

        def excess_variance(self, at, space):
            return 0

        def quadratic(self, at, space):
            last = np.eye(4)[-1]
            return 1e12 * np.diag(last), -1e12 * (at.parameters[-1] + 0.2) * last

    space = Space(population.column_covariance, 30, KnownFlips())
    model, rate = CellModel(population.averages, space, np.ones(48)), population.tables.pooled_rate
    estimation = TwoStepEstimator(population, model, rate, (KnownIntercept(),)).estimate()
    assert estimation.solution.parameters[-1] == pytest.approx(-0.2, abs=1e-4)
    assert estimation.uncertainties[0].covariance[-1, -1] == pytest.approx(1e-12, rel=0.01)


def test_intervals_are_the_extremes_over_the_confidence_region():
    space = Space(np.eye(1), 30, FreeFlipRate(bounds=(0.4,)))
    centre = np.array([0.5, 0.1, 0.05])
    covariance = np.array([[4, 1, -2], [1, 4, 0], [-2, 0, 16]]) * 1e-4

    def room(at):
        return 3.8415 - (at - centre) @ np.linalg.solve(covariance, at - centre)

    def extreme(column, sign):
        best = minimize(
            lambda at: sign * space.coefficients(at)[column],
            centre,
            bounds=[(0.3, 0.6), (-1, 1), (0, 0.15)],
            constraints={"type": "ineq", "fun": room},
        )
        return sign * best.fun

    uncertainty = Uncertainty(centre, covariance, space, centre)
    ends, rates = uncertainty.intervals(np.eye(2)), uncertainty.rate_ends
    expected = [[extreme(column, sign) for column in (0, 1)] for sign in (1, -1)]
    assert ends == pytest.approx(np.array(expected), rel=0.01)
    assert rates[0] == pytest.approx((0, 0.05 + 1.96 * 0.04), abs=0.002)


def test_thinning_draws_the_same_points_from_weights_as_from_repeats():
    repeats = np.random.default_rng(0).integers(1, 5, 3000)
    source = np.repeat(np.arange(3000), repeats)
    rows, weights = thinned(repeats / repeats.sum(), 1024)
    copies, copy_weights = thinned(np.full(len(source), 1 / len(source)), 1024)
    assert np.bincount(rows, weights, 3000) == pytest.approx(
        np.bincount(source[copies], copy_weights, 3000)
    )


def test_implied_auc_is_the_auc_of_labels_drawn_from_the_risks():
    rng = np.random.default_rng(0)
    risks, weights = rng.random(300).round(1), rng.random(300)
    masses = np.append(weights * risks, weights * (1 - risks))
    expected = roc_auc_score(np.repeat([1, 0], 300), np.tile(risks, 2), sample_weight=masses)
    assert implied_auc(risks, weights) == pytest.approx(expected)


def test_only_rows_that_show_exactly_a_pair_get_a_two_way_table():
    assert table_foci([(0, 1), (1,), (2, 3, 4)]) == [(1,), (2,), (3,), (4,), (0, 1)]
    pairs = list(itertools.combinations(range(13), 2))
    assert len(pairs) > MAX_PAIRS
    assert table_foci(pairs) == [(c,) for c in range(13)]


def test_the_cramer_rao_error_matches_its_formula_for_many_weak_features():
    """Each fragment tells 2 / pi (1 - 2 rate)^2 about its own weight, and an angle errs 1 / pi."""
    dimension, samples, rate = 40, 10**7, 0.2
    angle = np.sqrt(np.pi / 2 * dimension * (dimension - 1) / samples) / (1 - 2 * rate)
    inputs, target = Gaussian.correlated(dimension), Halfspace(np.ones(dimension))
    error = cramer_rao_error(inputs, target, samples=samples, noise_rate=rate)
    assert error == pytest.approx(angle / np.pi, rel=0.03)


def test_the_cramer_rao_error_falls_with_the_root_of_the_samples():
    target = Halfspace([1, -1, 0.3], 2)
    errors = [cramer_rao_error(INPUTS, target, samples=n, noise_rate=0.1) for n in (10**6, 10**8)]
    assert errors[0] / errors[1] == pytest.approx(10, rel=0.01)
    known = cramer_rao_error(INPUTS, target, samples=10**6, noise_rate=0.1, rate_known=True)
    assert known < errors[0]
    assert cramer_rao_error(BooleanCube(3), Halfspace([0, 0, 0]), samples=10) == 0


def test_the_ridge_favours_what_features_share_only_if_the_counts_do():
    covariance = np.eye(8) * 0.2 + 0.8
    shared, contrast = np.ones(8) / 8**0.5, np.resize([1, -1], 8) / 8**0.5
    jacobian = 30 * np.eye(10)

    def preference(slopes):
        space = Space(covariance, 30.0, KnownFlips())
        shape = likely_shape(space, jacobian, jacobian[:, :8] @ slopes, np.zeros(10))
        return contrast @ shape @ contrast / (shared @ shape @ shared)

    assert preference(0.3 * shared) > 10
    assert preference(1.5 * contrast) < 1
