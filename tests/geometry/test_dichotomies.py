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
    column = st.tuples(st.integers(-200, 200), st.floats(1, 10), st.floats(-1e8, 1e8))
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
