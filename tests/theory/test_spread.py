"""Definition 6, Observation 7 and Examples 8 and 9."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from oracles import (
    Atoms,
    BooleanCube,
    Box,
    Distribution,
    Gaussian,
    Halfspace,
    Mixture,
    Partition,
    Polytope,
    Product,
    Segment,
)
from sqlearn import theory
from sqlearn.theory import Constant
from tests.margins import FALSE_ALARM
from tests.theory.search import (
    assert_bound,
    boxes,
    densities,
    directions,
    gaussians,
    in_any_dimension,
    mixtures,
    vectors,
)

SQUARE = [[0, 0], [0, 1], [1, 0], [1, 1]]


def slab_over_m(inputs, direction, width=1e-3):
    """The mean density in a slab about the mean, as a share of M."""
    levels = direction @ inputs.mean + np.array([-width, width]) / 2
    above = inputs.positive_cells([direction] * 2, levels, [Partition((0,), [[]])]).value
    return (above[0, 0] - above[1, 0]) / width / theory.largest_density(inputs).value


def segments(dimension):
    return vectors(dimension).filter(np.any).map(lambda end: Segment(0 * end, end))


def test_observation_7():
    def ratio(inputs):
        density, rank = theory.largest_density(inputs).value, theory.support_dimension(inputs)
        bound = theory.variance_lower_bound(density, inputs.dimension, rank)
        return bound / theory.largest_variance(inputs)

    assert_bound(
        in_any_dimension(lambda d: densities(d) | segments(d), most=4), ratio, breaks_at=1.01
    )


def test_printed_observation_7_fails_on_the_diagonal():
    diagonal = Segment(np.zeros(4), np.ones(4))
    density, variance = theory.largest_density(diagonal).value, theory.largest_variance(diagonal)
    assert 1 / (12 * math.sqrt(4) * density**2) == pytest.approx(2 * variance)
    assert theory.variance_lower_bound(density, 4) == pytest.approx(variance)


def test_example_8():
    cases = st.integers(2, 4).flatmap(lambda d: st.tuples(boxes(d), directions(d)))
    assert_bound(cases, slab_over_m, breaks_at=1.01, accuracy=1e-6)


@pytest.mark.parametrize("dimension", [2, 3, 4, 5])
def test_the_cube_has_m_root_2_not_root_d(dimension):
    cube = Box(np.zeros(dimension), np.ones(dimension))
    assert theory.largest_density(cube) == Constant(math.sqrt(2))
    assert theory.largest_variance(cube) == pytest.approx(1 / 12)
    diagonal = np.pad([math.sqrt(0.5)] * 2, (0, dimension - 2))
    assert slab_over_m(cube, diagonal) == pytest.approx(1, abs=1e-3)


def test_example_9():
    cases = st.integers(2, 3).flatmap(lambda d: st.tuples(gaussians(d), directions(d)))
    assert_bound(cases, slab_over_m, breaks_at=1.01)


def test_the_eigenvalue_goes_under_the_root():
    inputs = Gaussian([0, 0], [[4, 0], [0, 9]])
    assert theory.largest_density(inputs).value == pytest.approx(0.1995, abs=1e-4)
    assert slab_over_m(inputs, np.array([1, 0])) == pytest.approx(1)


def test_a_mixture_is_at_most_as_dense_as_its_parts():
    assert_bound(in_any_dimension(mixtures, directions), slab_over_m, breaks_at=1.05, accuracy=1e-6)


@pytest.mark.parametrize(
    ("inputs", "value", "kind"),
    [
        (Gaussian([0, 0], [[1, 1], [1, 1]]), 1 / math.sqrt(4 * math.pi), "exact"),
        (
            Gaussian([0, 0], [[1e12, 0.6], [0.6, 1e-12]]),
            1e6 / 0.8 / math.sqrt(2 * math.pi),
            "exact",
        ),
        (Box([0, 5], [2, 5]), 0.5, "exact"),
        (Polytope(SQUARE), math.sqrt(2), "exact"),
        (Polytope([[0, 0], [3, 4], [1.5, 2]]), 0.2, "exact"),
        (Polytope(BooleanCube(3).support.points), math.sqrt(12), "upper bound"),
        (Product([stats.uniform(), stats.expon(scale=0.5)]), math.sqrt(5), "estimate"),
        (Product([stats.norm(), stats.poisson(2)]), math.inf, "exact"),
        (Product([stats.beta(0.5, 0.5)]), math.inf, "estimate"),
        (Atoms(SQUARE), math.inf, "exact"),
        (BooleanCube(40), math.inf, "exact"),
        (theory.parallel_segments(0.1)[0].inputs, math.inf, "exact"),
        (Mixture([Box([0], [1]), Atoms([[0.3]])]), math.inf, "exact"),
        (Mixture([Box([0], [1]), Box([0], [2])]), 0.75, "upper bound"),
    ],
)
def test_m_says_how_exact_it_is(inputs, value, kind):
    found = theory.largest_density(inputs)
    assert (found.value, found.kind) == (pytest.approx(value), kind)


def test_m_of_an_unfamiliar_distribution_is_estimated():
    class Strip(Distribution):
        mean, covariance = np.array([2, 0.5]), np.diag([16, 1]) / 12

        def from_unit_cube(self, u):
            return u * [4, 1]

    found = theory.largest_density(Strip())
    assert found.kind == "estimate"
    # It takes the narrowest slab that holds 655 of 2^15 points, along 202 directions. The mass in
    # any one has a beta law. Along the short side the density is 1, and nowhere is it above M.
    mass = stats.beta(655, 2**15 - 655 + 1)
    least, most = mass.ppf(FALSE_ALARM / (202 * 2**15)), mass.isf(FALSE_ALARM)
    assert 1 / most <= found.value / (655 / 2**15) <= math.hypot(1, 1 / 4) / least
    assert math.hypot(1, 1 / 4) / least < 2 / most  # So an error by a factor of 2 would be caught.


def test_m_of_a_tube_bounds_its_slabs():
    tube = theory.four_tubes(0.2)[0].inputs.components[0]
    across = np.array([1, -1, 0]) / math.sqrt(2)
    slab = theory.disagreement(tube, Halfspace(across, -0.05), Halfspace(across, 0.05)) / 0.1
    assert 0.9 < slab / theory.largest_density(tube).value < 1


@given(in_any_dimension(gaussians), st.floats(1e-6, 1e6))
def test_kappa_ignores_scale(case, scale):
    [inputs] = case
    scaled = inputs.image(scale * np.eye(inputs.dimension))
    assert theory.kappa(scaled).value == pytest.approx(theory.kappa(inputs).value)


def test_what_has_no_m_or_v():
    assert theory.largest_variance(Product([stats.cauchy(), stats.norm()])) == math.inf
    with pytest.raises(ValueError, match="single point"):
        theory.largest_density(Atoms([[0.1, 7]] * 3))
