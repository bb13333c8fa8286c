"""Halfspaces that differ have different means: Lemma 3 to Corollary 11."""

import math

import numpy as np
import pytest
from hypothesis import strategies as st

from oracles import Atoms, Box, Gaussian, Halfspace, Mixture, World
from sqlearn import theory
from tests.theory.search import (
    assert_bound,
    atoms,
    densities,
    gaussians,
    halfspaces,
    in_any_dimension,
    over,
    pairs_on,
    vectors,
)

INTEGRATION = 0.01  # Relative, for a box's moments and disagreement.


def class_means(inputs, halfspace):
    """The means of the negative and the positive class, or None if one is empty."""
    share, *moment = theory.chow_parameters(inputs, halfspace)
    if not 1e-3 < share < 1 - 1e-3:
        return None
    return (inputs.mean - moment) / (1 - share), np.divide(moment, share)


def lifted(halfspace):
    """So that ``lifted @ chow_parameters`` is E[C margin]."""
    return np.append(-halfspace.threshold, halfspace.weights)


def chow_gap(inputs, first, second):
    return theory.chow_parameters(inputs, first) - theory.chow_parameters(inputs, second)


def test_lemma_3():
    def ratio(inputs, halfspace):
        """Each mean lies in its class's hull, so they are at least as far apart as the hulls."""
        if (means := class_means(inputs, halfspace)) is None:
            return 0
        margins = halfspace.margin(inputs.points)
        return (margins[margins > 0].min() - margins[margins <= 0].max()) / math.dist(*means)

    assert_bound(in_any_dimension(atoms, halfspaces), ratio, breaks_at=1.01)


def test_theorem_4():
    def ratio(inputs, first, second):
        """The numerator is positive if they differ anywhere, so the Chow parameters differ."""
        x = inputs.points
        differ = first.predict(x) != second.predict(x)
        stake = inputs.weights @ (differ * (np.abs(first.margin(x)) + np.abs(second.margin(x))))
        gap = np.linalg.norm(chow_gap(inputs, first, second))
        return over(stake, gap * math.dist(lifted(first), lifted(second)))

    assert_bound(pairs_on(atoms), ratio, breaks_at=1.01)


def test_theorem_4_needs_no_negative_class():
    line, always, half = Box([0], [1]), Halfspace([0], -1), Halfspace([1], 0.5)
    assert class_means(line, always) is None
    assert chow_gap(line, always, half) == pytest.approx([1 / 2, 1 / 8], abs=1e-3)


@pytest.mark.parametrize("gap", [1e-2, 1e-5, 1e-8])
def test_corollary_5_needs_a_least_difference(gap):
    worlds = [World(Box([0], [1]), Halfspace([1], 0.5 + shift)) for shift in (0, gap)]
    need = theory.necessary_sample_size(theory.total_variation(*worlds), 0.25)
    assert need == pytest.approx(0.5 / gap, rel=1e-5, abs=1)


def test_theorem_10_margin_gap():
    def ratio(inputs, first, second):
        error, density = theory.disagreement(inputs, first, second), theory.largest_density(inputs)
        bound = theory.margin_gap_lower_bound(error, density.value) * (error > 0.01)
        return over(bound, lifted(first) @ chow_gap(inputs, first, second))

    assert_bound(pairs_on(densities, most=2), ratio, breaks_at=1.05, accuracy=INTEGRATION)


def test_theorem_10_region_gap():
    def ratio(inputs, first, second):
        nodes = inputs.nodes(2**12)
        signs = first.predict(nodes.points) - second.predict(nodes.points)
        regions = [nodes.weights * (signs == sign) for sign in (-1, 1)]
        if min(region.sum() for region in regions) < 0.02:
            return 0
        means = [np.average(nodes.points, axis=0, weights=region) for region in regions]
        bound = theory.region_gap_lower_bound(np.sum(regions), theory.largest_density(inputs).value)
        return bound / math.dist(*means)

    assert_bound(pairs_on(densities, most=2), ratio, breaks_at=1.05, accuracy=INTEGRATION)


def test_theorem_10_negative_means():
    def ratio(inputs, first, second):
        means = [class_means(inputs, halfspace) for halfspace in (first, second)]
        if None in means:
            return 0
        error, density = theory.disagreement(inputs, first, second), theory.largest_density(inputs)
        bound = theory.margin_gap_lower_bound(error, density.value)
        return over(bound, math.dist(means[0][0], means[1][0]))

    assert_bound(pairs_on(gaussians), ratio, breaks_at=3)


def test_theorem_10_sample_size():
    def ratio(inputs, first, second):
        """Likelihood errs with probability at most exp(-samples * squared Hellinger distance)."""
        if not 0.01 < (error := theory.disagreement(inputs, first, second)) < 1:
            return 0
        distance = theory.squared_hellinger(World(inputs, first), World(inputs, second))
        size = theory.pairwise_sample_size(error, 0.05, theory.kappa(inputs).value)
        return math.log(1 / 0.05) / distance / size

    assert_bound(pairs_on(gaussians, most=2), ratio, breaks_at=1e4, examples=40)


def test_printed_theorem_10_rate_is_too_small():
    def need_over_printed(epsilon):
        first, second = theory.four_tubes(epsilon)
        printed = theory.largest_density(first.inputs).value * 3**1.5 / epsilon**2
        printed *= theory.largest_variance(first.inputs)
        return 1 / theory.squared_hellinger(first, second) / printed

    assert need_over_printed(0.005) > 50 * need_over_printed(0.05)
    # M V also changes with the unit of length, which the problem does not.
    products = [
        theory.largest_density(inputs).value * theory.largest_variance(inputs)
        for inputs in (Gaussian([0], [[1]]), Gaussian([0], [[100]]))
    ]
    assert products[1] == pytest.approx(10 * products[0])


def test_corollary_11():
    def ratio(parts, point, share):
        """Halfspaces that differ by less than the atom agree on it, and Theorem 18 takes over."""
        continuous, first, second = parts
        inputs = Mixture([continuous, Atoms([point[: continuous.dimension]])], [1 - share, share])
        error = theory.disagreement(inputs, first, second)
        excess = theory.excess_loss(inputs, first, second)
        if error >= share:
            assert excess > 1e-6
            return 0
        bound = theory.excess_lower_bound(error / (1 - share), theory.kappa(continuous).value)
        return over((1 - share) * bound, excess)

    cases = st.tuples(pairs_on(gaussians, most=2), vectors(2), st.sampled_from([0.9, 0.5]))
    assert_bound(cases, ratio, breaks_at=15)
