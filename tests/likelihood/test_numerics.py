"""Each numerical piece against an independent computation."""

import itertools

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit, ndtr
from sklearn.metrics import roc_auc_score

from oracles import BooleanCube, Gaussian, Halfspace, SampleOracle
from sqlearn.cells.layout import MAX_PAIRS, table_foci
from sqlearn.cells.score import implied_auc
from sqlearn.cells.thinning import thinned
from sqlearn.learners.likelihood.counts import ask_counts
from sqlearn.learners.likelihood.gaussian import MIXTURE_SCALES, MIXTURE_SHARES
from sqlearn.learners.likelihood.intervals import Uncertainty
from sqlearn.learners.likelihood.model import CellModel, Space
from sqlearn.learners.likelihood.population import Population, locate
from sqlearn.learners.likelihood.prior import Prior, likely_shape
from sqlearn.learners.likelihood.study import build_study
from sqlearn.theory.cramer_rao import cramer_rao_error

INPUTS = Gaussian([1, -2, 0], [[4, 1, 0.5], [1, 1, 0.2], [0.5, 0.2, 9]])
PARAMETERS = np.array([0.3, -0.25, 0.2, 0.15, 0.1])


@pytest.fixture(scope="module")
def study():
    oracle = SampleOracle(INPUTS, Halfspace([1, 1, 1]), visible=1, samples=1000, rng=0)
    kinds = ["linear"] * 3
    return build_study(INPUTS, ask_counts(oracle, kinds, 0.1), kinds, {}, (), 0)


def test_the_normal_mixture_is_the_sigmoid():
    log_odds = np.linspace(-30, 30, 2001)
    mixed = ndtr(log_odds[:, None] / MIXTURE_SCALES) @ MIXTURE_SHARES
    assert mixed == pytest.approx(expit(log_odds), abs=2e-5)


def test_the_closed_form_agrees_with_a_sum_over_points(study):
    nodes, coefficients = INPUTS.nodes(2**18), np.array([2.0, -1.0, 0.5, 0.7])
    cells = locate(nodes.points, study.counts.partitions)
    summed = Population(study.design.matrix(nodes.points), nodes.weights, cells, 48)
    assert study.closed_form
    assert study.averages.masses == pytest.approx(summed.masses, abs=1e-3)
    assert study.averages.risks(coefficients) == pytest.approx(summed.risks(coefficients), abs=2e-3)


@pytest.mark.parametrize("averages", ["averages", "population"])
def test_the_jacobian_is_the_derivative_of_the_rates(study, averages):
    space = Space(study.column_covariance, 30, 0, 0.4)
    model = CellModel(getattr(study, averages), space, np.linspace(0.5, 20, 48), skew=0.02)
    differences = approx_fprime(PARAMETERS, lambda at: model.predict(at).rates)
    assert model.jacobian(model.predict(PARAMETERS)) == pytest.approx(differences, abs=1e-4)


def test_the_priors_pull_is_the_derivative_of_its_penalty():
    prior = Prior(ridge=7.0, lean=5.0, at=PARAMETERS, shape=np.eye(len(PARAMETERS) - 2) + 0.5)
    assert -2 * prior.terms()[1] == pytest.approx(
        approx_fprime(PARAMETERS, prior.penalty), abs=1e-5
    )


def test_intervals_are_the_extremes_over_the_confidence_region():
    space = Space(np.eye(1), 30, 0, 0.4)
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

    ends, rates = Uncertainty(centre, covariance, space, centre).intervals(np.eye(2))
    expected = [[extreme(column, sign) for column in (0, 1)] for sign in (1, -1)]
    assert ends == pytest.approx(np.array(expected), rel=0.01)
    assert rates == pytest.approx((0, 0.05 + 1.96 * 0.04), abs=0.002)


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
        shape = likely_shape(covariance, jacobian, jacobian[:, :8] @ slopes, np.zeros(10))
        return contrast @ shape @ contrast / (shared @ shape @ shared)

    assert preference(0.3 * shared) > 10
    assert preference(1.5 * contrast) < 1
