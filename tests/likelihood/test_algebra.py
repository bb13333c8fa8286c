"""The routines that only wide fits reach, against the plain formulas."""

import numpy as np
import pytest

from oracles import Partition
from sqlearn.cells.averages import CellAverages
from sqlearn.learners.likelihood import algebra

WIDTHS = [5, algebra.LARGE + 4]


def columns(width, rows=400):
    return np.random.default_rng(width).normal(size=(rows, width))


@pytest.mark.parametrize("width", WIDTHS)
def test_inverses_agree_with_numpy(width):
    matrix, other = columns(width).T @ columns(width), np.cov(columns(width, 30).T)
    factor = np.linalg.cholesky(matrix)
    back = np.linalg.inv(factor)
    for each in (matrix, -matrix):
        np.testing.assert_allclose(algebra.inverse(each) @ each, np.eye(width), atol=1e-9)
    both = algebra.solve_both_sides(factor, other)
    np.testing.assert_allclose(both, back @ other @ back.T, atol=1e-12)
    assert algebra.solved_trace(factor, other) == pytest.approx(both.trace())


@pytest.mark.parametrize("width", WIDTHS)
def test_a_basis_spans_the_columns_and_omits_a_dependent_one(width):
    given = columns(width)
    given[:, 1] = given[:, 0] - given[:, 2]
    given /= np.linalg.norm(given, axis=0)
    basis = algebra.orthonormal_basis(given)
    np.testing.assert_allclose(basis.T @ basis, np.eye(width - 1), atol=1e-9)
    np.testing.assert_allclose(basis @ (basis.T @ given), given, atol=1e-9)


@pytest.mark.parametrize("rows", [100, 400])
@pytest.mark.parametrize("width", WIDTHS)
def test_ridge_terms_agree_with_solving_for_each_ridge(width, rows):
    given, ridges = columns(width, rows), np.array([0.1, 50])
    information, score = given.T @ given, given.sum(axis=0)
    found = algebra.ridge_terms(information, score, ridges)
    for ridge, explained, log_determinant in zip(ridges, *found, strict=True):
        ridged = information + ridge * np.eye(width)
        assert explained == pytest.approx(score @ np.linalg.solve(ridged, score))
        assert log_determinant == pytest.approx(np.linalg.slogdet(ridged / ridge)[1])


def test_dense_sums_of_wide_rows_agree_with_sparse_ones():
    rows = columns(300, 2500)
    partitions = [Partition((c,), [[-0.5, 0.3, 9]]) for c in range(7)]
    cells = CellAverages.of(rows, np.full(2500, 1 / 2500), partitions)
    scales = np.exp(-(rows[:, 0] ** 4))
    exact = cells.sums(rows * scales[:, None])
    np.testing.assert_allclose(cells.scaled_sums(rows, scales), exact, atol=1e-6)
