"""The arithmetic of the cutting-plane proof, on cases built to use all of each allowance."""

import math

import numpy as np
import pytest
from scipy.special import ndtr

from oracles import AdversarialOracle, Atoms, Box, ExactOracle, Gaussian, Halfspace, Mixture
from sqlearn import CuttingPlaneLearner
from sqlearn.cells.formulas import FormulaMoments, parts_of
from sqlearn.cells.partitions import coordinate_partitions
from sqlearn.cells.scaling import NodeMoments, Scaling
from sqlearn.learners.cutting_plane import certificate, proof
from sqlearn.learners.cutting_plane.moments import CoarseChow, moment_queries

NORMAL, PLANE, LINE = (
    Gaussian.correlated(1),
    Gaussian.correlated(2),
    Atoms(np.arange(40.0)[:, None]),
)
INTERVAL, SQUARE = Box([0], [1]), Box([0, 0], [1, 1])
TWO_HUMPS = Mixture([Gaussian([-1], [[0.3]]), Box([0], [3])], [2, 1])
TARGET = np.array([1, -0.3])  # On standardised inputs.


def model_of(inputs, cells):
    scaling = Scaling(inputs, range(inputs.dimension))
    partitions = coordinate_partitions(ExactOracle(inputs), cells)
    if inputs.support is None:
        return FormulaMoments(parts_of(scaling), partitions)
    return NodeMoments(scaling, partitions, inputs.support)


def answered(model, weights=TARGET, tolerance=None, strategy="high", rate=0.0):
    inputs, target = model.scaling.inputs, model.scaling.halfspace(weights)
    oracle = ExactOracle(inputs, target, rate=rate, bound=0.4)
    if tolerance:
        oracle = AdversarialOracle(oracle, strategy)
    return CoarseChow.of(
        model, oracle.ask(moment_queries(oracle, model, tolerance or 1e-6)).answers
    )


def test_the_moment_errors_are_the_most_that_the_tolerances_allow():
    model, weights = model_of(PLANE, 8), np.array([1, 2, 0.3])
    moved = answered(model, weights, 1e-3)
    assert moved.value - answered(model, weights).value == pytest.approx(moved.errors, rel=1e-4)


@pytest.mark.parametrize("inputs", [NORMAL, INTERVAL, TWO_HUMPS])
def test_some_threshold_uses_all_of_the_allowance_for_coarsening(inputs):
    model = model_of(inputs, 5)
    targets = [np.array([1, -t]) for t in [*model.cell_means, *model.lows[1:], -0.77, 0.1]]
    worst = max(abs(model.chow(w)[0] - answered(model, w).value[0]) for w in targets)
    # The parts of a mixture have different worst thresholds.
    assert worst - 1e-9 <= model.coarsening[0] <= worst * (1.9 if inputs is TWO_HUMPS else 1.001)


@pytest.mark.parametrize(
    ("cells", "tolerance", "rate"), [(2, None, 0), (2, None, 0.3), (512, 0.02, 0)]
)
def test_the_gaussian_radius_reaches_the_true_chow_vector(cells, tolerance, rate):
    model = model_of(NORMAL, cells)
    weights = np.array([1, -model.cell_means[-1] if cells == 2 else 0])
    chow = answered(model, weights, tolerance, rate=rate)
    for gap in (0, 0.01):
        truth = (1 - 2 * rate) * model.chow(weights)[0]
        own = chow.value + gap * np.sign(chow.value[0] - truth)
        radius = certificate._gaussian_radius(chow, model, own)
        assert 0.6 * radius <= abs(own[0] - truth) <= radius


def test_the_gaussian_bound_is_met_by_a_turn_and_by_a_shift():
    model, level = model_of(PLANE, 2048), np.array([1.0, 0, 0])
    value, radius = model.chow(level), 0.04
    turned = CoarseChow(model, value, np.array([0, radius, 0]))
    angle = math.asin(radius / value[0])
    bound = certificate.certified_error(turned, level, 1, 0.05)
    assert bound == pytest.approx(angle / math.pi, rel=0.02)
    weak = CoarseChow(model, 0.4 * value, 0.4 * turned.errors)
    assert certificate.certified_error(weak, level, 0.4, 0.05) == pytest.approx(bound, rel=1e-3)
    shifted = CoarseChow(model, value, np.array([0, 0, radius]))
    assert certificate.certified_error(shifted, level, 1, 0.05, 1) == pytest.approx(0.02, rel=0.02)


def test_a_rare_class_of_unknown_direction_may_be_missed_whole():
    model, rare = model_of(PLANE, 64), np.array([1.0, 0, -2])
    chow = CoarseChow(model, model.chow(rare), np.array([0.3, 0.3, 0]))
    assert certificate.certified_error(chow, rare, 1, 0.05, 1) == pytest.approx(2 * ndtr(-2))


def test_the_balances_allow_for_every_length_within_the_radius(monkeypatch):
    model, seen = model_of(NORMAL, 2048), []
    monkeypatch.setattr(certificate, "_balances", lambda _, *ends: seen.extend(ends) or (0, 0))
    value = model.chow(TARGET)
    certificate.certified_error(CoarseChow(model, value, np.array([0.1, 0])), TARGET, 1, 0.05, 0.2)
    assert seen == pytest.approx([value[0] - 0.1, value[0] + 0.1, 0.2], abs=1e-3)


def test_the_gaussian_radius_takes_the_strongest_signal_that_the_answers_allow():
    model = model_of(NORMAL, 2)
    chow, [bias, _] = CoarseChow(model, np.array([0.1, 0]), np.array([0.2, 0])), model.coarsening
    signal = 0.3 / (math.sqrt(2 / math.pi) - bias)
    assert certificate._gaussian_radius(chow, model, chow.value) == pytest.approx(
        0.2 + signal * bias
    )


def test_each_part_of_a_mixture_is_charged_for_its_own_worst_threshold():
    model, total = model_of(TWO_HUMPS, 3), 0
    for part in model.parts:
        x = np.sort(part.inputs.nodes(2**15).points, axis=0)
        gaps = model.scaling.standardise(x)[:, 0] - model.cell_means[model.partitions[0].locate(x)]
        total += part.share * np.abs(gaps.sum() - 2 * np.cumsum(np.append(0, gaps))).max() / len(x)
    assert model.coarsening[0] == pytest.approx(total, rel=2e-3)


def test_the_margin_is_measured_in_the_least_mean_that_the_series_allows(monkeypatch):
    model, seen, near = model_of(INTERVAL, 4), [], certificate._near_boundary
    monkeypatch.setattr(model, "bounded_chow", lambda _: (np.array([0.8, 0]), 0.1))
    monkeypatch.setattr(certificate, "_near_boundary", lambda m, u: seen.extend(u) or near(m, u))
    certificate.certified_error(answered(model), np.array([3.0, 0]), 1, 0.05)
    assert seen == pytest.approx([1 / 0.7, 0])


def test_listed_points_are_charged_their_whole_distance_from_their_cells_means():
    model = model_of(LINE, 2)
    chow = CoarseChow(model, model.chow(TARGET), np.zeros(2))
    residuals, _ = certificate._residuals(chow, TARGET, 1, 1e-6)
    assert residuals[0] == pytest.approx(5 / np.arange(40).std(), rel=0.01)


@pytest.mark.parametrize("threshold", [-1.0, 0.5])
def test_a_doubtful_signal_widens_the_balances_to_what_the_latitude_allows(threshold):
    model = model_of(NORMAL, 8)
    ends = [model.chow(np.array([1, -threshold + step])) for step in (-0.1, 0.1)]
    answer = 0.5 * model.chow(np.array([1, -threshold]))[-1]
    reaches = sorted(answer * end[0] / end[1] for end in ends)
    chow = CoarseChow(model, np.array([0, answer]), np.zeros(2))
    balances = certificate._balances(chow, *reaches, 0.2)
    assert balances == pytest.approx([end[1] for end in ends], abs=1e-3)
    assert balances[0] <= ends[0][1] < ends[1][1] <= balances[1]
    assert certificate._balances(chow, 0, 1, 0.9) == pytest.approx(sorted([answer, answer / 0.9]))


@pytest.mark.parametrize(("signal", "true_signal"), [(1, 1), (0.5, 0.55), (0.5, 0.45)])
def test_the_wrong_margin_is_met_where_its_premises_are(signal, true_signal):
    wrong = 0.1 if true_signal >= signal else 1e-9
    own, others = signal - true_signal + 2 * true_signal * wrong, max(true_signal - signal, 0)
    assert wrong <= certificate._wrong_margin(own, others, signal)
    assert certificate._wrong_margin(0.1, 0.05, 0.5) == pytest.approx(0.15 / 0.8)
    assert certificate._wrong_margin(0.1, 0.05, 1) == pytest.approx(0.1 / 1.8)


def test_each_part_of_the_residual_counts_in_full():
    model = model_of(INTERVAL, 4)
    chow, unit = CoarseChow(model, np.zeros(2), np.array([0.01, 0])), np.array([2.0, 0])
    own, others = certificate._residual_sizes(chow, model, unit, np.array([-0.02, 0]), 0.5, 0)
    coarsening = math.sqrt(3) / 32  # Twice a cell's mass, times an eighth of its width.
    true_signal = 0.5 + others
    assert own == pytest.approx(2 * (0.03 + true_signal * coarsening))
    assert others == pytest.approx(math.sqrt(3) * (0.03 + true_signal * coarsening))
    rougher, _ = certificate._residual_sizes(chow, model, unit, np.array([-0.02, 0]), 0.5, 0.01)
    assert rougher >= own + 2 * 0.5 * 0.01


def test_the_least_margin_holds_where_a_rare_part_carries_the_variance():
    inputs = Mixture([Gaussian([0], [[1e-6]]), Gaussian([0], [[1]])], [0.99, 0.01])
    model = model_of(inputs, 4)
    margin = model.chow(np.array([1.0, 0]))[0]
    assert 0.6 * margin <= certificate._least_margin_of_parts(model) <= margin


@pytest.mark.parametrize(
    ("inputs", "unit"),
    [(NORMAL, [1.0, 0]), (NORMAL, [0.5, 1]), (SQUARE, [1.0, 1, 0]), (TWO_HUMPS, [1.0, 0.6])],
)
def test_the_mass_near_the_boundary_is_covered(inputs, unit):
    model, nodes = model_of(inputs, 2), inputs.nodes(2**14)
    margins = np.abs(model.scaling.standardise(nodes.points) @ unit)
    truth = nodes.weights @ np.maximum(1 - margins[:, None] / certificate._RAMPS, 0)
    near = certificate._near_boundary(model, np.array(unit))
    assert (truth[-8:] <= 1.01 * near[-8:]).all()
    assert near[-8] <= 1.5 * truth[-8]


def test_a_point_mass_on_the_boundary_is_near_it():
    model = model_of(Mixture([NORMAL, Gaussian([0], [[0]])], [3, 1]), 2)
    assert certificate._near_boundary(model, np.array([1.0, 0])).min() >= 0.25


def test_the_density_bound_is_met_by_mistakes_that_hug_the_boundary():
    """A slab of half-width t has mass 2 Phi(t) - 1, and no other set has less margin for that."""
    model, t = model_of(NORMAL, 2), 0.05
    margin = 2 * (1 - math.exp(-(t**2) / 2)) / math.sqrt(2 * math.pi)
    near = certificate._near_boundary(model, np.array([1.0, 0]))
    assert 1 <= certificate._error_from_margin(margin, near) / (2 * ndtr(t) - 1) <= 1.03


@pytest.mark.parametrize(("cells", "tolerance"), [(2, None), (40, 0.02)])
def test_the_residuals_cover_every_hypothesis_on_listed_points(cells, tolerance):
    chow = answered(model_of(LINE, cells), TARGET, tolerance, "low")
    for threshold in np.linspace(-1.5, 1.5, 13):
        weights = np.array([1, -threshold])
        residuals, _ = certificate._residuals(chow, weights, 1, 1e-6)
        assert (np.abs(chow.model.chow(weights) - chow.model.chow(TARGET)) <= residuals).all()


@pytest.mark.parametrize(("bound", "earned"), [(0.0499, True), (0.0501, False)])
def test_the_guarantee_is_granted_up_to_epsilon_and_no_further(monkeypatch, bound, earned):
    monkeypatch.setattr(proof, "certified_error", lambda *_: bound)
    fit = CuttingPlaneLearner(0.05).learn(ExactOracle(NORMAL, Halfspace([1], 0.3)))
    assert fit.guaranteed == earned
