import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, HalfspaceIntersection

from sqlearn.geometry import Cut, vaidya
from sqlearn.geometry.polytope import SearchRegion
from sqlearn.theory import log_ball_volume, vaidya_query_bound


def randomly_cut(dimension, cuts, seed):
    rng, polytope = np.random.default_rng(seed), SearchRegion(dimension)
    for _ in range(cuts):
        row = rng.standard_normal(dimension)
        polytope.drop_weakest()
        polytope.cut(row / np.linalg.norm(row), rng.uniform(-0.4, 2))
        polytope.recentre()
    return polytope


polytopes = st.builds(randomly_cut, st.integers(2, 4), st.integers(0, 30), st.integers(0, 999))


def barrier(rows, offset):
    scaled = rows / (1 + rows @ offset)[:, None]
    return np.linalg.slogdet(scaled.T @ scaled)[1] / 2


@settings(max_examples=40)
@given(polytopes)
def test_the_centre_minimises_the_textbook_barrier(polytope):
    polytope.recentre(1e-16)
    rows, dimension = polytope.rows, len(polytope.point)
    original = rows @ np.linalg.inv(polytope.basis)
    assert polytope.barrier == pytest.approx(barrier(original, np.zeros(dimension)), abs=1e-3)
    assert polytope.leverage == pytest.approx(np.diag(rows @ np.linalg.pinv(rows)), abs=1e-6)
    assert polytope.leverage.sum() == pytest.approx(dimension)
    for step in 1e-5 * np.eye(dimension):
        assert abs(barrier(rows, step) - barrier(rows, -step)) < 1e-11


@settings(max_examples=40)
@given(polytopes)
def test_the_volume_bound_holds_and_beats_the_textbook_one(polytope):
    count, dimension = polytope.rows.shape
    facets = np.column_stack([-polytope.rows, -np.ones(count)])
    corners = HalfspaceIntersection(facets, np.zeros(dimension)).intersections
    volume = math.log(ConvexHull(corners).volume) + np.linalg.slogdet(polytope.basis)[1]
    textbook = log_ball_volume(dimension) + dimension * math.log(count) - polytope.barrier
    assert volume <= polytope.log_volume_bound() <= textbook


def test_leverage_is_right_where_the_factorisation_works_in_blocks():
    polytope = randomly_cut(70, 10, seed=0)
    polytope.recentre(1e-16)
    rows = polytope.rows
    assert polytope.leverage == pytest.approx(np.diag(rows @ np.linalg.pinv(rows)), abs=1e-6)


def test_rows_are_dropped():
    assert len(randomly_cut(2, 300, seed=0).rows) < 25


def towards_box(centre, radius, depth):
    """Cuts for a small cube of solutions, as deep as ``depth`` times what is valid."""

    def separator(point):
        gaps = centre - point
        axis = np.abs(gaps).argmax()
        excess = abs(gaps[axis]) - radius
        return Cut(np.eye(len(point))[axis] * np.sign(gaps), depth * excess) if excess > 0 else None

    return separator


@settings(max_examples=40)
@given(st.integers(1, 6), st.integers(1, 9), st.sampled_from([0, 1]), st.integers(0, 999))
def test_lemma_2_a_set_of_the_stated_volume_is_always_found(dimension, digits, depth, seed):
    centre, radius = np.random.default_rng(seed).uniform(-0.9, 0.9, dimension), 10.0**-digits
    log_volume = dimension * math.log(2 * radius)
    search = vaidya(towards_box(centre, radius, depth), dimension, log_volume=log_volume)
    assert search.status == "found"
    assert np.abs(search.point - centre).max() <= radius
    assert search.queries <= vaidya_query_bound(dimension, log_volume, gain=0.5)


@pytest.mark.parametrize("depth", [0, 1])
def test_cuts_that_share_a_recentring_keep_the_solutions_and_the_query_bound(depth):
    centre, log_volume = np.random.default_rng(0).uniform(-0.9, 0.9, 48), 48 * math.log(2e-6)
    search = vaidya(towards_box(centre, 1e-6, depth), 48, log_volume=log_volume)
    assert search.status == "found"
    assert search.queries <= vaidya_query_bound(48, log_volume, gain=0.5)


@pytest.mark.parametrize(
    ("limits", "status"),
    [
        ({"log_volume": -20}, "volume exhausted"),
        ({"max_queries": 7}, "iteration limit"),
        ({}, "precision limit"),
    ],
)
def test_each_way_of_giving_up_is_named(limits, status):
    signs = itertools.cycle([1, 1, -1])
    search = vaidya(lambda point: Cut(next(signs) * np.array([1.0, 2, 3])), 3, **limits)
    assert search.status == status
    assert search.queries == limits.get("max_queries", search.queries)


def test_shallow_cuts_keep_the_solutions_and_stop_when_useless():
    centre = np.array([0.3, -0.6])

    def blurred(point):
        return Cut((centre - point) / np.linalg.norm(centre - point), -1e-6)

    search = vaidya(blurred, 2)
    assert search.status == "precision limit"
    assert 1e-9 < np.linalg.norm(search.point - centre) < 1e-4


@pytest.mark.parametrize(
    "cut", [Cut(np.ones(3)), Cut(np.array([np.nan, 1])), Cut(np.ones(2), np.inf)]
)
def test_a_malformed_cut_is_refused(cut):
    with pytest.raises(ValueError, match="A cut"):
        vaidya(lambda point: cut, 2)
