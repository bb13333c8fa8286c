"""Smooth combinations of a table's cells, for a reference too small to resolve each cell."""

from typing import Any

import numpy as np

from oracles.arrays import Floats
from sqlearn.learners.likelihood.study import Study


def combinations(study: Study, scales: Floats) -> Any:
    """Orthonormal rows that combine standardised residuals, as a sparse matrix.

    A cell's sensitivity to the weights is a mean over its reference rows. When those are few it
    is mostly noise, which fitting every cell would mistake for information.
    """
    from scipy.sparse import block_diag, csr_array

    counts, masses, blocks = study.counts, study.averages.masses, []
    for partition, cells in zip(counts.partitions, counts.slices, strict=True):
        used, limits = scales[cells] > 0, study.resolution(partition)
        if all(limit >= size for limit, size in zip(limits, partition.shape, strict=True)):
            blocks.append(np.eye(partition.size)[used])
            continue
        shares, basis = masses[cells].reshape(partition.shape), np.ones((1, 1))
        for axis, limit in enumerate(limits):
            margin = np.moveaxis(shares, axis, 0).reshape(shares.shape[axis], -1).sum(axis=1)
            basis = np.asarray(np.kron(basis, _polynomials(margin, limit)))
        # The score of a logistic regression weights each cell's residual by its rows.
        weighted = basis * (counts.totals[cells] / np.where(used, scales[cells], np.inf))[:, None]
        vectors, lengths, _ = np.linalg.svd(weighted, full_matrices=False)
        blocks.append(vectors[:, lengths > 1e-6 * lengths[0]].T)
    return csr_array(block_diag(blocks))


def _polynomials(shares: Floats, limit: int) -> Floats:
    """In each cell's normal score, which is close to its mean for a well-behaved feature."""
    from scipy.special import ndtri

    if limit >= len(shares):
        return np.eye(len(shares))
    scores = ndtri(np.clip(np.cumsum(shares) - shares / 2, 1e-4, 1 - 1e-4))
    return np.asarray(np.polynomial.chebyshev.chebvander(scores / 2, limit - 1))
