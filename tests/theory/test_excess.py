"""From error to excess loss: Definition 13 to Theorem 20."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oracles import Atoms, BooleanCube, Box, ExactOracle, FragmentQuery, Gaussian, Halfspace, World
from sqlearn import theory
from tests.theory.search import assert_bound, atoms, densities, over, pairs_on, vectors

SQUARE = Box([0, 0], [1, 1])


def conditional_gap(inputs, first, second):
    return theory.total_variation(World(inputs, first), World(inputs, second), coordinate=0)


def quadratic_loss(inputs, target, hypothesis, **noise):
    """Straight from Definition 13, with no cells."""

    def loss(focus, x, y):
        given = inputs.positive_given(hypothesis.weights, hypothesis.threshold, *focus, x[:, 0])
        return (y - given.value[0]) ** 2

    return ExactOracle(inputs, target, **noise).ask([FragmentQuery(loss)])[0].value


@given(pairs_on(atoms))
def test_excess_is_the_difference_of_quadratic_losses(case):
    inputs, target, hypothesis = case
    losses = [quadratic_loss(inputs, target, each) for each in (hypothesis, target)]
    assert theory.excess_loss(*case) == pytest.approx(losses[0] - losses[1], abs=1e-12)


def test_cells_resolve_a_smooth_excess_and_a_sliver():
    inputs, target = Gaussian.correlated(3, 0.5), Halfspace([1, 1, 2], 1)
    hypothesis = Halfspace([1, -1, 1], 0.2)
    losses = [quadratic_loss(inputs, target, each) for each in (hypothesis, target)]
    assert theory.excess_loss(inputs, target, hypothesis) == pytest.approx(
        -np.diff(losses)[0], 1e-3
    )
    for low, high in [(0.3, 0.300001), (5, 5.5)]:
        case = Gaussian([0], [[1]]), Halfspace([1], low), Halfspace([1], high)
        assert theory.excess_loss(*case) == pytest.approx(theory.disagreement(*case), rel=1e-3)


def test_lemma_15():
    def ratio(values, first, second):
        p, q = (Atoms(np.reshape(values, (3, 1)), weights) for weights in (first, second))
        variance = max(p.covariance.item(), q.covariance.item())
        gap = round((p.mean - q.mean).item(), 12)
        distance = theory.variation_distance(p.weights, q.weights)
        return over(theory.variation_lower_bound(gap, variance), distance)

    values = st.lists(st.integers(-3, 3), min_size=3, max_size=3, unique=True)
    weights = vectors(3, 0, 3).filter(np.any)
    assert_bound(st.tuples(values, weights, weights), ratio, breaks_at=1.01)


def test_printed_lemma_15_holds_for_l1_but_not_for_total_variation():
    edges = np.linspace(-10, 13, 2301)
    distance = theory.variation_distance(*(np.diff(stats.norm(mean).cdf(edges)) for mean in (0, 3)))
    assert distance / 2 == pytest.approx(0.866, abs=1e-3)
    assert distance / 2 < min(1, 3**2 / 8) < theory.variation_lower_bound(3, 1) < distance


def test_lemma_16():
    def ratio(inputs, first, second):
        _, cells = np.unique(inputs.points[:, 0], return_inverse=True)
        distances = []
        for label in (1, 0):
            masses = [inputs.weights * (h.predict(inputs.points) == label) for h in (first, second)]
            if not all(mass.any() for mass in masses):
                return 0
            laws = [np.bincount(cells, mass / mass.sum()) for mass in masses]
            distances.append(theory.variation_distance(*laws))
        bound = theory.conditional_gap_lower_bound(*distances)
        return over(bound, conditional_gap(inputs, first, second))

    assert_bound(pairs_on(atoms, most=2), ratio, breaks_at=1.6)


def test_lemma_16_needs_both_labels():
    # The positive classes are disjoint, at L1 distance 2.
    gap = conditional_gap(Box([0], [1]), Halfspace([1], 0.99), Halfspace([-1], -0.01))
    assert gap == pytest.approx(0.02)
    assert theory.conditional_gap_lower_bound(2, 0.02 / 0.99) < gap < 2 / 8


def test_lemma_17():
    def ratio(*case):
        bound = theory.coordinate_excess_lower_bound(conditional_gap(*case))
        return over(bound, theory.excess_loss(*case, coordinate=0))

    assert_bound(pairs_on(atoms), ratio, breaks_at=1.01)


def test_excess_is_at_most_error():
    def ratio(*case):
        return over(theory.excess_loss(*case), theory.disagreement(*case))

    assert_bound(pairs_on(atoms), ratio, breaks_at=1.01)


def test_theorem_18():
    def ratio(inputs, target, hypothesis):
        error = theory.disagreement(inputs, target, hypothesis)
        bound = theory.excess_lower_bound(error, theory.kappa(inputs).value)
        return over(bound, theory.excess_loss(inputs, target, hypothesis))

    assert_bound(pairs_on(densities), ratio, breaks_at=7, examples=40)


def test_theorem_18_for_central_targets():
    def ratio(inputs, target, hypothesis):
        bound = theory.central_excess_lower_bound(
            theory.disagreement(inputs, target, hypothesis),
            theory.largest_density(inputs).value,
            theory.largest_variance(inputs),
            inputs.dimension,
            abs(target.margin(inputs.mean)),
        )
        return over(bound, theory.excess_loss(inputs, target, hypothesis))

    assert_bound(pairs_on(densities), ratio, breaks_at=1.6, examples=40)


@given(error=st.floats(1e-9, 1), kappa=st.floats(1 / 12, 1e9))
def test_theorem_18_implies_the_printed_bound(error, kappa):
    assert theory.excess_lower_bound(error, kappa) >= error**8 / (2**26 * kappa**2)


def test_theorem_19():
    def ratio(inputs, target, hypothesis):
        constant = theory.finite_excess_constant(inputs)
        assert constant > 1e-9
        bound = constant * theory.disagreement(inputs, target, hypothesis) ** 5
        return over(bound, theory.excess_loss(inputs, target, hypothesis))

    assert_bound(pairs_on(atoms), ratio, breaks_at=1.01)


def test_theorem_19_refuses_what_it_cannot_list():
    with pytest.raises(ValueError, match="not a list of atoms"):
        theory.finite_excess_constant(SQUARE)
    with pytest.raises(ValueError, match="compared in pairs"):
        theory.finite_excess_constant(Atoms(BooleanCube(5).support.points[:22]))


def test_theorem_20():
    def ratio(inputs, target, bad):
        """Estimates that flatter a bad member and slight the cover's best still rank them right."""
        if not 0.01 < (error := theory.disagreement(inputs, target, bad)) < 1:
            return 0
        tolerance = theory.loss_tolerance(error, theory.kappa(inputs).value)
        radius = 2 * tolerance  # The best member's error, and so the most that its excess can be.
        return (radius + tolerance) / (theory.excess_loss(inputs, target, bad) - tolerance)

    assert_bound(pairs_on(densities, most=2), ratio, breaks_at=20, examples=40)


def test_printed_theorem_20_tolerance_lets_a_bad_halfspace_win():
    case, epsilon = (SQUARE, Halfspace([1, 1], 1), Halfspace([1, 1], 1.2)), 0.16
    assert theory.disagreement(*case) == pytest.approx(0.18, abs=1e-3)
    assert theory.excess_loss(*case) == pytest.approx(0.0347, abs=1e-4)
    corrected = theory.loss_tolerance(epsilon, theory.kappa(SQUARE).value)
    assert 2 * corrected < theory.excess_loss(*case) < 2 * (epsilon / 4)


def test_printed_histogram_counts_a_bin_edge_twice():
    loss, bins = 1 / 4, np.arange(8)
    middles, above = (bins + 0.5) / 8, bins / 8 <= loss
    assert middles @ (above & (loss <= (bins + 1) / 8)) - loss > 1 / 8
    assert middles @ (above & (loss < (bins + 1) / 8)) - loss <= 1 / 16
    assert theory.histogram_bins(0.5, 1) == math.ceil(4 / theory.excess_lower_bound(0.5, 1))
