"""Which features determine one another, so that no data can tell their weights apart."""

import attrs
import numpy as np

from oracles.arrays import Bools, Floats, Ints

DEPENDENT = 1e-9
"""An eigenvalue of the columns' correlations below this is rounding."""


@attrs.frozen(eq=False)
class Dependence:
    undetermined: Bools
    """For each contrast, whether it can change while no row's score does."""
    groups: tuple[tuple[int, ...], ...]
    """The features that determine one another."""


def dependence(columns: Floats, weights: Floats, contrasts: Floats, owners: Ints) -> Dependence:
    """``contrasts`` combine the columns' weights, and ``owners`` gives the feature of each."""
    centred = (columns - weights @ columns) * np.sqrt(weights)[:, None]
    scales = np.linalg.norm(centred, axis=0)
    varies = np.ptp(columns, axis=0) > 0
    centred = centred[:, varies] / scales[varies]
    variances, axes = np.linalg.eigh(centred.T @ centred)
    scaled = contrasts[:, varies] / scales[varies]
    scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
    free = scaled @ axes[:, variances < DEPENDENT]
    free[contrasts[:, ~varies].any(axis=1)] = 0  # A level that no row has.
    linked = np.abs(free @ free.T) > 1e-7
    if not linked.any():
        return Dependence(linked.diagonal(), ())

    from scipy.sparse.csgraph import connected_components

    undetermined = linked.diagonal()
    _, parts = connected_components(linked | (owners[:, None] == owners))
    groups = (np.unique(owners[parts == part]).tolist() for part in np.unique(parts[undetermined]))
    return Dependence(undetermined, tuple(map(tuple, groups)))
