"""A flip rate for each class: fitted, fixed or declared."""

import numpy as np
import pytest
from scipy.optimize import minimize

from oracles import (
    ClassFlips,
    ClassFlipsUpTo,
    CountsOracle,
    ExactOracle,
    Gaussian,
    Halfspace,
    MassartNoise,
    NoisyOracle,
    OneSidedFlips,
    TableOracle,
    UniformUpTo,
)
from sqlearn import LikelihoodLearner
from sqlearn.learners.likelihood import estimation
from sqlearn.learners.likelihood.intervals import Uncertainty
from sqlearn.learners.likelihood.parameters import FreeClassRates, Space, gain
from tests.likelihood import worlds

INPUTS, TARGET = Gaussian.correlated(4, 0.5), Halfspace([1, -2, 0.5, 1], 0.4)
WEIGHTS = np.array([1.5, -1.0, 0.5])


def oracle(rates, **options):
    return NoisyOracle(
        INPUTS, TARGET, model=ClassFlips(*rates), visible=1, samples=10**8, rng=0, **options
    )


def error(fit):
    return INPUTS.disagreement(fit.hypothesis, TARGET).value


def study(rates, rows, rng):
    x = worlds.gaussian_rows(rows, 3, rng)
    y = worlds.flipped_by_class(worlds.logistic_labels(x @ WEIGHTS - 0.5, rng), rates, rng)
    return worlds.fragments(x, rng), y


@pytest.mark.parametrize(
    ("rates", "options", "noise"),
    [
        ((0.05, 0.35), {"bound": 0.45}, None),
        ((0.05, 0.35), {"bound": 0.45}, "uniform"),
        ((0.3, 0.1), {"corrected": False}, "class-conditional"),
        ((0, 0.7), {"bound": (0, 0.9)}, None),
    ],
)
def test_two_undisclosed_rates_are_found(rates, options, noise):
    fit = LikelihoodLearner(noise=noise, rng=0).learn(oracle(rates, **options))
    assert error(fit) < 0.003
    assert fit.transition_matrix == pytest.approx(ClassFlips(*rates).transition, abs=0.005)
    assert (fit.transition_low <= fit.transition_matrix).all()
    assert (fit.transition_matrix <= fit.transition_high).all()
    assert (fit.transition_high - fit.transition_low).max() < 0.01
    assert not fit.guaranteed


def test_one_rate_cannot_undo_flips_by_class():
    fit = LikelihoodLearner(noise="uniform", rng=0).learn(oracle((0.05, 0.35), corrected=False))
    assert error(fit) > 0.05
    assert fit.flips[0] == fit.flips[1] == fit.noise


@pytest.mark.parametrize(("options", "given"), [({}, None), ({"corrected": False}, (0, 0.7))])
def test_known_rates_have_no_interval(options, given):
    fit = LikelihoodLearner(noise_rate=given, rng=0).learn(oracle((0, 0.7), **options))
    assert error(fit) < 0.003
    for matrix in (fit.transition_matrix, fit.transition_low, fit.transition_high):
        assert matrix == pytest.approx(np.array([[1, 0], [0.7, 0.3]]))


def test_a_known_sensitivity_and_specificity_restore_the_weights():
    data = study((0.05, 0.6), 300_000, np.random.default_rng(0))
    table = TableOracle(*data, reference=Gaussian.correlated(3, 0.5))
    fit = LikelihoodLearner(noise_rate=(0.05, 0.6), rng=0).learn(table)
    worlds.assert_near(fit, WEIGHTS, width=0.4)


def test_undeclared_rates_stay_at_zero_on_clean_labels():
    exact = ExactOracle(INPUTS, TARGET, corrected=False)
    fit = LikelihoodLearner(noise="class-conditional", rng=0).learn(exact)
    assert fit.transition_matrix == pytest.approx(np.eye(2), abs=1e-3)


def test_counts_of_one_label_leave_each_rate_open_up_to_its_bound():
    x, _ = study((0, 0), 300, np.random.default_rng(0))
    table = TableOracle(x, np.zeros(300), reference=Gaussian.correlated(3, 0.5), bound=(0.1, 0.6))
    fit = LikelihoodLearner(rng=0).learn(table)
    assert fit.transition_high == pytest.approx(np.array([[1, 0.1], [0.6, 1]]))


def test_wide_intervals_reach_as_far_as_the_loss_allows(monkeypatch):
    def widths():
        rng, inputs, found = np.random.default_rng(0), Gaussian.correlated(3, 0.5), []
        for _ in range(10):
            table = TableOracle(*study((0.15, 0.15), 3000, rng), reference=inputs, bound=0.45)
            noise = LikelihoodLearner(rng=0).learn(table).noise
            found.append(noise.high - noise.low)
        return np.array(found)

    checked = widths()
    monkeypatch.setattr(estimation, "stretched", lambda ends, *_: ends)
    assert 1 <= min(ratios := checked / widths()) <= max(ratios) <= 1.5
    assert max(ratios) > 1.05


@pytest.mark.parametrize("slope", [0.45, 0.2])
@pytest.mark.parametrize("rates", [(0.02, 0.2), (-0.03, 0.28)])
def test_intervals_are_the_extremes_over_a_region_that_the_bounds_cut(slope, rates):
    space = Space(np.eye(1), 300, FreeClassRates(bounds=(0.3, 0.3)))
    centre, limits = np.array([slope, 0.1, *rates]), [(0, 0.6), (-1, 1), (0, 0.3), (0, 0.3)]
    covariance = np.array([[4, 1, -2, 1], [1, 4, -3, 3], [-2, -3, 16, -4], [1, 3, -4, 25]]) * 1e-4

    def misfit(at):
        return np.vecdot((at - centre) @ np.linalg.inv(covariance), at - centre)

    best = minimize(misfit, centre, bounds=limits)
    # Brute force, over the part of the ellipsoid's surface that is within the bounds.
    points = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 400_000)
    points = centre + points * np.sqrt((best.fun + 3.8415) / misfit(centre + points))[:, None]
    points = points[((points[:, 2:] >= 0) & (points[:, 2:] <= 0.3)).all(axis=1)]
    means = points[:, 2:].mean(axis=1)
    weights = points[:, :2] * gain(points[:, 0], means)[:, None]
    values = np.column_stack([weights, means, points[:, 2:]])
    expected = np.array([values.min(axis=0), values.max(axis=0)])
    uncertainty = Uncertainty(centre, covariance, space, best.x)
    ends, of_rates = uncertainty.intervals(np.eye(2)), uncertainty.rate_ends
    assert ends == pytest.approx(expected[:, :2], rel=0.01)
    assert of_rates == pytest.approx(expected[:, 2:].T, abs=0.001)


def test_a_bound_declares_the_kind_of_flips():
    by_class = ClassFlipsUpTo((0.4, 0.4))
    x, y = INPUTS.sample(50, rng=0), np.arange(50) % 2
    counts = [worlds.count_table(x, y, (0,), [[0]])]
    assert by_class == ClassFlipsUpTo(0.4)
    assert by_class.bound is None
    assert ExactOracle(INPUTS, TARGET, model=ClassFlips(0.1, 0.4), bound=0.4).noise == by_class
    assert ExactOracle(INPUTS, TARGET, rate=0.1, bound=(0.4, 0.4)).noise == by_class
    assert ExactOracle(INPUTS, TARGET, rate=0.1, bound=0.4).noise == UniformUpTo(0.4)
    assert ExactOracle(INPUTS, TARGET, model=OneSidedFlips(0.3), bound=0.4).noise == by_class
    assert TableOracle(x, y, bound=[0.4, 0.4]).noise == by_class
    assert CountsOracle(counts, reference=x, bound=(0.4, 0.4)).noise == by_class


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: oracle((0.1, 0.3), bound=0.2), "Raise the bound"),
        (lambda: oracle((0.1, 0.3), bound=(0.3, 0.1)), "Raise the bound"),
        (lambda: oracle((0, 0.7), bound=0.8), r"a pair such as \(0, 0.8\)"),
        (lambda: ExactOracle(INPUTS, TARGET, model=MassartNoise(0.1), bound=0.2), "promises"),
        (lambda: TableOracle(np.eye(3), [0, 1, 2], bound=(0.1, 0.2)), "there are 3"),
        (lambda: LikelihoodLearner(noise_rate=(0.9, 0.8)), "1 - specificity"),
        (lambda: LikelihoodLearner(noise_rate=(0.1, np.nan)), "1 - specificity"),
        (lambda: LikelihoodLearner(noise_rate=(0.1, 0.1, 0.1)), "or two"),
        (lambda: LikelihoodLearner(noise_rate=(0, 0.7), prevalence=0.4), "impossible"),
    ],
)
def test_bad_rates_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
