import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from oracles import Atoms, Distribution, Halfspace, Partition, World
from sqlearn import theory
from sqlearn.geometry import dichotomies

GROWTHS = [0, 2, "exponential", lambda u: 3 * u]


def least_worst_error(first, second):
    """Of any labelling of the two supports: at least half the mass on which they conflict."""
    masses = [
        dict(zip(map(tuple, w.inputs.points), w.inputs.weights, strict=True))
        for w in (first, second)
    ]
    conflicts = [
        x
        for x in masses[0].keys() & masses[1].keys()
        if first.target.predict(x) != second.target.predict(x)
    ]
    return sum(min(mass[x] for mass in masses) for x in conflicts) / 2


def test_fact_1():
    first, second = theory.twin_squares()
    assert theory.total_variation(first, second) < 1e-12
    assert first.error(second.target) == second.error(first.target) == pytest.approx(1 / 2)


def test_printed_fact_1_defeats_only_halfplanes():
    class Stripes:
        def predict(self, x):
            return (x[:, 0] % 4 < 1).astype(int)

    assert [world.error(Stripes()) for world in theory.twin_squares()] == [0, 0]


@pytest.mark.parametrize(
    ("worlds", "error"),
    [
        (theory.twin_atoms(), 1 / 8),
        (theory.twin_boolean_layers(), 1 / 20),
        (theory.twin_boolean_layers(7), 1 / 20),
        (theory.twin_boolean_corners(), 1 / 4),
    ],
)
def test_twins_defeat_every_learner(worlds, error):
    assert theory.total_variation(*worlds) < 1e-12
    assert least_worst_error(*worlds) == pytest.approx(error)


def test_fact_21():
    worlds = theory.twin_boolean_layers()
    for world in worlds:
        table = world.inputs.label_cells(world.target, Partition((2,), [[0.5]])).value
        assert table == pytest.approx(np.array([[0.7, 0.3], [0.1, 0.9]]) / 2)
    corners = worlds[0].inputs.points
    halfspaces = list(map(Halfspace, *dichotomies(corners)))
    errors = [[w.error(h) for w in worlds] for h in halfspaces]
    assert np.max(errors, axis=1).min() >= 1 / 15 - 1e-12


def test_fact_21_has_no_twins_in_the_plane():
    """Equal laws give each label equal marginals, and a linear program finds no shared conflict."""
    corners = np.array(list(itertools.product([0, 1], repeat=2)))
    weights, thresholds = dichotomies(corners)
    lifted = np.vstack([np.ones(4), corners.T])
    for first, second in itertools.combinations(weights @ corners.T > thresholds[:, None], 2):
        laws = [np.vstack([lifted * labels, lifted * ~labels]) for labels in (first, second)]
        for conflict in np.flatnonzero(first != second):
            bounds = [(int(corner == conflict), None) for corner in range(4)] * 2
            equal = np.hstack([laws[0], -laws[1]])
            assert not linprog(np.zeros(8), A_eq=equal, b_eq=np.zeros(6), bounds=bounds).success


@given(st.floats(1e-6, 0.5))
def test_example_2(xi):
    first, second = theory.parallel_segments(xi)
    assert theory.total_variation(first, second) == pytest.approx(xi / (1 - xi))


def test_printed_example_2_overstates_the_informative_share():
    first, second = theory.parallel_segments(0.1)
    assert first.error(second.target) == pytest.approx(1)
    assert theory.total_variation(first, second) == pytest.approx(1 / 9)
    assert theory.total_variation(first, second) < 0.6 * (2 * 0.1)


@pytest.mark.parametrize(
    ("epsilon", "constant"), [(0.2, 0.66), (0.1, 0.77), (0.05, 0.84), (0.025, 0.88)]
)
def test_four_tubes_need_the_fourth_power(epsilon, constant):
    first, second = theory.four_tubes(epsilon)
    assert first.error(second.target) == pytest.approx(epsilon)
    assert theory.squared_hellinger(first, second) / epsilon**4 == pytest.approx(
        constant, abs=0.006
    )
    assert theory.kappa(first.inputs).value < 22


def test_a_tubes_closed_forms_agree_with_its_points():
    world = theory.four_tubes(0.3)[0]
    partition = Partition((2,), [[-1, -0.2, 0.5]])
    for tube in world.inputs.components:
        summed = Distribution.label_cells(tube, world.target, partition)
        exact = tube.label_cells(world.target, partition).value
        assert exact == pytest.approx(summed.value, abs=summed.tolerance)
        assert tube.covariance == pytest.approx(np.cov(tube.nodes().points.T), abs=1e-3)
    values = np.linspace(-0.2, 0.5, 1001)
    rates = world.inputs.positive_given(world.target.weights, 0, 2, values).value[0]
    positive = np.trapezoid(rates * world.inputs.marginal_weight(2, values)[1], values)
    assert positive == pytest.approx(world.inputs.label_cells(world.target, partition).value[2, 1])


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize("level", [0, 2, 4])
def test_theorem_12(growth, level):
    first, second = theory.nested_segments(growth, level, 4)
    exact = theory.nested_segments_variation(growth, level, 4)
    assert first.error(second.target) == pytest.approx(2**-level)
    assert theory.total_variation(first, second) == pytest.approx(float(exact), rel=1e-5, abs=0)


def test_theorem_12_outgrows_any_function():
    assert theory.nested_segments_variation(2, 2, 5) == Fraction(293, 196608)
    for level in range(12):
        variation = theory.nested_segments_variation(lambda u: u**u, level, 12)
        # This level serves every epsilon down to just above 2**-(level + 1).
        assert theory.necessary_sample_size(variation, 1 / 6) >= (u := 2 ** (level + 1)) ** u


def test_printed_theorem_12_fails_for_delta_near_a_half():
    # Decide on a telling fragment, and otherwise toss a coin.
    variation = theory.nested_segments_variation(2, 2)
    error = theory.summed_error_lower_bound(variation, 1) / 2
    assert error < 1 / 2
    assert theory.necessary_sample_size(variation, error) == 1


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize("level", [0, 1, 2])
def test_theorem_12_in_the_plane(growth, level):
    first, second = theory.widening_blocks(growth, level, 2)
    exact = theory.widening_blocks_variation(growth, level, 2)
    assert first.error(second.target) == pytest.approx(2 ** -min(level + 1, 2))
    assert theory.total_variation(first, second, coordinate=0) < 1e-9
    assert theory.total_variation(first, second) == pytest.approx(float(exact), rel=1e-5)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: theory.nested_segments("exponential", 5), "double precision"),
        (lambda: theory.widening_blocks("exponential", 3), "double precision"),
        (lambda: theory.nested_segments("fast", 1), "growth='fast'"),
        (lambda: theory.nested_segments(lambda u: 0.5, 1), "at least 1"),
        (lambda: theory.nested_segments(2, 3, depth=2), "depth=2"),
        (lambda: theory.parallel_segments(0.7), "xi=0.7"),
        (
            lambda: theory.total_variation(
                theory.twin_atoms()[0], World(Atoms([[0]]), Halfspace([1]))
            ),
            "one dimension",
        ),
    ],
)
def test_refusals_give_the_reason(build, reason):
    with pytest.raises(ValueError, match=reason):
        build()
