"""Dense algebra for which a fit of hundreds of features needs more than the plainest call."""

import numpy as np

from oracles.arrays import Floats

LARGE = 256
"""Columns from which arithmetic, and not the cost of a call or an import, sets the time."""
_WELL_POSED = 1e-6


def inverse(precision: Floats) -> Floats:
    """Of a symmetric matrix, which is positive definite unless rounding has spoilt it."""
    if len(precision) >= LARGE:
        from scipy.linalg import lapack

        factor, failed = lapack.dpotrf(precision.T, lower=True)
        if not failed:
            return _mirrored(lapack.dpotri(factor, lower=True, overwrite_c=True)[0])
    return np.asarray(np.linalg.inv(precision), dtype=np.float64)


def solve_both_sides(factor: Floats, matrix: Floats) -> Floats:
    """``inv(factor) @ matrix @ inv(factor).T``, for a lower factor and a symmetric matrix."""
    from scipy.linalg import lapack

    return _mirrored(lapack.dsygst(matrix.T, factor, lower=True)[0])


def solved_trace(factor: Floats, matrix: Floats) -> float:
    """Of ``inv(factor @ factor.T) @ matrix``, for the same. A large one has about five digits."""
    from scipy.linalg import lapack

    half = (lapack.spotri if len(factor) >= 4 * LARGE else lapack.dpotri)(factor, lower=True)[0]
    return float(2 * np.einsum("ij,ij", half.T, matrix) - half.diagonal() @ matrix.diagonal())


def _mirrored(lower: Floats) -> Floats:
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)


def orthonormal_basis(columns: Floats) -> Floats:
    """For the span of columns of length at most 1, without the directions that are rounding."""
    if columns.shape[1] >= LARGE:
        from scipy.linalg import blas, lapack

        # Cholesky's pivots stop where the Gram matrix no longer resolves a direction.
        factor, order, rank, _ = lapack.dpstrf(columns.T @ columns, tol=_WELL_POSED**2)
        kept = columns.take(order[:rank] - 1, axis=1)
        return np.asarray(blas.dtrsm(1.0, factor[:rank, :rank], kept.T, trans_a=True).T)
    basis, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(basis[:, lengths > 1e-8 * lengths[0]])


def ridge_terms(information: Floats, score: Floats, ridges: Floats) -> tuple[Floats, Floats]:
    """For each ridge, ``score @ inv(information + ridge) @ score`` and the log determinant of
    ``1 + information / ridge``."""
    if len(score) < LARGE:
        sizes, axes = np.linalg.eigh(information)
        sizes, each = np.maximum(sizes, 0), ridges[:, None]
        return ((score @ axes) ** 2 / (each + sizes)).sum(axis=1), np.log1p(sizes / each).sum(1)

    from scipy.linalg import lapack

    # Reduced to three diagonals with the score as its first axis, it needs no eigenvectors: both
    # figures come from the pivots of an elimination that starts at the far end.
    bordered = np.zeros((len(score) + 1,) * 2, order="F")
    bordered[1:, 0], bordered[1:, 1:] = score, information.T
    _, diagonal, beside, *_ = lapack.dsytrd(bordered, lower=1, lwork=32 * len(bordered))
    removed, pivots = 0 * ridges, np.empty((len(score), len(ridges)))
    for k in reversed(range(len(score))):
        pivots[k] = ridges + np.maximum(diagonal[k + 1] - removed, 0)
        removed = beside[k] ** 2 / pivots[k]
    return removed, np.log(pivots / ridges).sum(axis=0)
