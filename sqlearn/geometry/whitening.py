"""Coordinates in which a covariance, or an information matrix, becomes the identity."""

import numpy as np

from oracles.arrays import Floats


def whitening(covariance: Floats, least: float, scales: Floats | None = None) -> Floats:
    """``W`` with ``W.T @ covariance @ W = I``: a column for each axis of variance above ``least``.

    Variances are measured in units of ``scales``. An infinite scale leaves its coordinate out.
    """
    scales = np.ones(len(covariance)) if scales is None else scales
    variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
    kept = variances > least
    return np.asarray(axes[:, kept] / np.sqrt(variances[kept]) / scales[:, None])
