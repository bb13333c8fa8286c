import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.dichotomies import (
    CUBE_COUNTS,
    GRID_COUNTS,
    by_linear_programs,
    cube,
    grid,
    realised,
)
from sqlearn.geometry import cover_count, dichotomies
from sqlearn.geometry.labellings import clear_dichotomies


def labellings(points):
    """What the returned halfspaces do to the points; no two may do the same."""
    points = np.asarray(points, dtype=float)
    weights, thresholds = dichotomies(points)
    found = realised(points, weights, thresholds)
    assert len(found) == len(weights) == len(thresholds)
    return found


def lattice_points(most, dimension=4):
    """So few values that repeated, collinear and coplanar points are the rule."""
    shapes = st.tuples(st.integers(1, most), st.integers(1, dimension))
    return arrays(np.int64, shapes, elements=st.integers(-2, 2), fill=st.nothing())


@pytest.mark.parametrize(("dimension", "count"), CUBE_COUNTS.items())
def test_boolean_threshold_functions(dimension, count):
    assert len(labellings(cube(dimension))) == count


@pytest.mark.parametrize("side", [1, 2, 3, 7, 12])
def test_grid_threshold_functions(side):
    assert len(labellings(grid(side))) == GRID_COUNTS[side]


@pytest.mark.parametrize(
    ("n", "d", "count"),
    [(4, 2, 14), (10, 2, 92), (20, 3, 2320), (12, 4, 1124), (30, 4, 55682), (3, 9, 8), (9, 1, 18)],
)
def test_general_position_meets_covers_formula(n, d, count):
    assert cover_count(n, d) == count
    assert len(labellings(np.random.default_rng(0).normal(size=(n, d)))) == count


@settings(max_examples=25)
@given(lattice_points(most=6, dimension=3))
def test_agrees_with_linear_programming(points):
    assert labellings(points) == by_linear_programs(points)


@given(points=lattice_points(most=12), data=st.data())
def test_scale_and_offset_of_columns_change_nothing(points, data):
    column = st.tuples(st.integers(-200, 200), st.floats(1, 10), st.floats(-1e6, 1e6))
    power, factor, offset = np.array([data.draw(column) for _ in points.T]).T
    assert labellings((points + offset) * factor * 10.0**power) == labellings(points)


@given(points=lattice_points(most=12), extra=st.integers(0, 3), seed=st.integers(0, 99))
def test_rotating_into_more_dimensions_changes_nothing(points, extra, seed):
    dimension = points.shape[1]
    rotation, _ = np.linalg.qr(np.random.default_rng(seed).normal(size=(dimension + extra,) * 2))
    assert labellings(points @ rotation[:dimension]) == labellings(points)


@given(points=lattice_points(most=10), power=st.integers(-17, -6), seed=st.integers(0, 99))
def test_jitter_of_any_size_loses_no_labelling(points, power, seed):
    jitter = np.random.default_rng(seed).normal(size=points.shape) * 10.0**power
    assert labellings(points + 3 + jitter) >= labellings(points)


def test_an_axis_barely_wider_than_rounding_loses_no_labelling():
    flat = np.column_stack([cube(3), np.zeros(8)]) + 3
    for size in np.geomspace(1e-14, 1e-11, 100):
        jitter = np.random.default_rng(0).normal(size=flat.shape) * size
        assert realised(flat + jitter, *clear_dichotomies(flat + jitter)) >= labellings(flat)


def test_decimals_mean_what_was_typed():
    assert labellings(grid(7) * 0.1 + [20.3, -0.7]) == labellings(grid(7))
    assert len(labellings([[0.1 + 0.2], [0.3]])) == 2
    assert len(labellings([[0, 0], [0.5, 0.5 + 1e-12], [1, 1]])) == 8


def test_a_huge_offset_gives_every_labelling_or_a_refusal():
    assert labellings(grid(3) + 1.7e12) == labellings(grid(3))
    with pytest.raises(ValueError, match="Subtract the offset"):
        dichotomies(np.random.default_rng(0).random((30, 2)) + 1e12)


def exact_count_in_the_plane(points):
    """By rational arithmetic: a line through k of the points adds 2 (k - 1) labellings."""
    exact = {tuple(map(Fraction, point)) for point in np.asarray(points, dtype=float).tolist()}
    lines = {
        frozenset(
            c for c in exact if (b[0] - a[0]) * (c[1] - a[1]) == (b[1] - a[1]) * (c[0] - a[0])
        )
        for a, b in itertools.combinations(exact, 2)
    }
    return 2 + sum(2 * (len(line) - 1) for line in lines)


def count_or_refusal(points):
    try:
        return len(labellings(points))
    except ValueError as refusal:
        return "refused" if "rounding" in str(refusal) else refusal


SHAPES = {
    "grid": grid(3),
    "pair": np.array([[0, 0], [1, 0]]),
    "eighths": grid(3) / 8,
    "scattered": np.random.default_rng(0).integers(50, size=(8, 2)),
    "nearly a line": np.array([[0, 0], [10**5, 10**5 + 1], [10**5 + 1, 10**5 + 2]]),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("direction", [(1, 1), (-1, 0)])
def test_every_offset_is_exactly_right_or_refused(shape, direction):
    outcomes = []
    for power in range(0, 62, 2):
        points = SHAPES[shape] + 2.0**power * np.array(direction)
        outcomes.append(count_or_refusal(points))
        assert outcomes[-1] in ("refused", exact_count_in_the_plane(points)), power
    assert "refused" not in outcomes[:8]


def test_many_points_leave_less_room_for_an_offset():
    # Some three of these are within rounding of a line by accident.
    points = np.random.default_rng(0).random((150, 2))
    assert count_or_refusal(points + 1e3) == cover_count(150, 2)
    assert len(clear_dichotomies(points + 5e8)[0]) < cover_count(150, 2)
    assert count_or_refusal(points + 5e8) == "refused"


def test_a_far_cluster_is_not_taken_for_one_point():
    assert count_or_refusal([[0], [1e13], [1e13 + 2]]) == 6
    assert count_or_refusal([[0], [1e16], [1e16 + 2]]) == "refused"
    assert count_or_refusal(np.vstack([[0, 0], grid(3) + 1e15])) == "refused"


def test_a_flat_shared_by_many_hyperplanes_is_solved_once():
    # Three collinear points, and nine more that are free: revisiting would take 9! steps.
    points = np.vstack([np.eye(10), np.zeros(10), 2 * np.eye(10)[0]])
    assert len(labellings(points)) == 6 * 2**9


def test_no_points_and_one_point():
    weights, thresholds = dichotomies(np.empty((0, 3)))
    assert (weights.shape, thresholds.shape) == ((1, 3), (cover_count(0, 3),))
    assert len(labellings([[5.0, -2.0]])) == cover_count(1, 2) == 2


def test_limits_count_distinct_points_and_spanned_dimensions():
    assert len(labellings(np.tile(cube(3), (1000, 10)))) == CUBE_COUNTS[3]
    assert len(dichotomies(np.arange(100_000)[:, None] * [1, 2, 3])[0]) == 200_000


@pytest.mark.parametrize(
    ("points", "reason"),
    [
        (cube(6), "too long"),
        (np.random.default_rng(0).normal(size=(5000, 2)), "too long"),
        (np.random.default_rng(0).normal(size=(26, 8)), "MB of memory"),
        (np.eye(200), "MB of memory"),
        ([[0.0, np.nan]], "finite"),
        ([1.0, 2.0], "shape"),
    ],
)
def test_refusals_give_the_reason(points, reason):
    with pytest.raises(ValueError, match=reason):
        dichotomies(points)
