"""Two ways to give a reference the margins that a study shows: new weights, or moved values."""

from collections.abc import Sequence

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.distributions import Nodes
from oracles.interface import Partition
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.ranks import normal_scores
from sqlearn.cells.thinning import SAMPLE_ROWS, thinned

_TILTS = np.array([0.3, 0.3, 0.03, 0.03])
"""The prior SD of a tilt, in log weights: of a number's mean, spread, skewness and tails."""
_LEAST_RIDGE = 1e-3
"""Keeps the weights finite where no weights could give the margins."""
_SOLVED_ROWS = 2**16
_LARGEST_TIE = 0.15
"""A feature with this share of its rows at one value has levels, which cannot be moved."""
_LEAST_TAIL = 0.005


@attrs.frozen(eq=False)
class Margin:
    """How a fair sample of a population is spread over one feature's cells."""

    partition: Partition
    shares: Floats
    rows: float
    ordered: bool
    """False for a category."""

    @property
    def coordinate(self) -> int:
        return self.partition.focus[0]

    @property
    def is_smooth(self) -> bool:
        """Whether its moments are polynomials, of rising degree, and not the cells themselves."""
        return self.ordered and len(self.shares) > len(_TILTS)

    def moments(self) -> tuple[Floats, Floats]:
        """As ``[cell, moment]``, the functions whose means are to match; and their ridges.

        For a number they are smooth, since matching every cell would copy the sample's noise.
        """
        shares = (self.shares * self.rows + 0.5) / (self.rows + len(self.shares) / 2)
        if self.is_smooth:
            powers = np.vander(normal_scores(shares), len(_TILTS) + 1, True)
            roots = np.sqrt(shares)[:, None]
            functions, tilts = np.linalg.qr(powers * roots)[0][:, 1:] / roots, _TILTS
        else:
            functions, tilts = np.diag(shares**-0.5), np.full(len(shares), _TILTS[0])
        ridges = 1 / (self.rows * tilts**2) + _LEAST_RIDGE
        return functions - self.shares @ functions, ridges


def cells_of(nodes: Nodes, margins: Sequence[Margin]) -> CellAverages:
    return CellAverages.of(nodes.points, nodes.weights, [margin.partition for margin in margins])


def reweighted(nodes: Nodes, margins: Sequence[Margin]) -> Nodes:
    """The weights nearest in entropy that give the margins' moments, up to their sampling error.

    This is entropy balancing (Hainmueller, 2012), solved in its dual, with a ridge.
    """
    from scipy.linalg import block_diag, solve_triangular
    from scipy.optimize import minimize
    from scipy.special import logsumexp

    if not margins:
        return nodes
    each = [margin.moments() for margin in margins]
    functions, ridges = block_diag(*(f for f, _ in each)), np.concatenate([r for _, r in each])
    cells = cells_of(nodes, margins)
    some, few = cells, cells.subset(*thinned(cells.weights, SAMPLE_ROWS))
    if len(cells.weights) > _SOLVED_ROWS:
        some = cells.subset(*thinned(cells.weights, _SOLVED_ROWS))
    # In coordinates where the Hessian starts near the identity, a dozen steps suffice.
    columns = sum(functions[column] for column in few.cells.T)
    hessian = np.atleast_2d(np.cov(columns, rowvar=False, aweights=few.weights, ddof=0))
    factor = np.linalg.cholesky(hessian + np.diag(ridges + 0.01))
    axes = solve_triangular(factor, np.eye(len(factor)), lower=True).T

    def tilted(rows: CellAverages, tilts: Floats) -> tuple[Floats, float]:
        logs = (functions @ tilts).take(rows.cells).sum(axis=1)
        total = float(logsumexp(logs, b=rows.weights))
        return np.exp(logs - total), total

    def dual(point: Floats) -> tuple[float, Floats]:
        ratios, total = tilted(some, tilts := axes @ point)
        gradient = some.sums(ratios) @ functions + ridges * tilts
        return total + ridges @ tilts**2 / 2, gradient @ axes

    found = minimize(dual, np.zeros(len(axes)), jac=True, method="L-BFGS-B", tol=1e-7)
    weights = nodes.weights * np.maximum(tilted(cells, axes @ found.x)[0], 1e-6)
    return Nodes(nodes.points, weights / weights.sum())


def can_move(nodes: Nodes, margin: Margin) -> bool:
    ties = np.unique(nodes.points[:, margin.coordinate], return_inverse=True)[1]
    return margin.ordered and bool(np.bincount(ties, nodes.weights).max() < _LARGEST_TIE)


def moved(nodes: Nodes, margins: Sequence[Margin]) -> Nodes:
    """Each feature's quantiles are taken to the margin's, so every rank correlation is kept."""
    points = nodes.points.copy()
    for margin in margins:
        points[:, margin.coordinate] = _moved(points[:, margin.coordinate], nodes.weights, margin)
    return Nodes(points, nodes.weights)


def _moved(values: Floats, weights: Floats, margin: Margin) -> Floats:
    distinct, ties = np.unique(values, return_inverse=True)
    below = np.cumsum(margin.shares)[:-1]
    known = (below > _LEAST_TAIL) & (below < 1 - _LEAST_TAIL) & (margin.shares[:-1] > 0)
    if not known.any():
        return values
    between, ranks = distinct[1:] / 2 + distinct[:-1] / 2, np.bincount(ties, weights).cumsum()[:-1]
    old, new = np.interp(below[known], ranks, between), margin.partition.edges[0][known]

    def slope(first: int, last: int) -> float:
        return (new[last] - new[first]) / (old[last] - old[first]) if old[last] > old[first] else 1

    # Each tail is stretched as the half of the edges beside it is.
    half = len(old) // 2
    tails = slope(0, half) * np.minimum(values - old[0], 0)
    tails += slope(-1 - half, -1) * np.maximum(values - old[-1], 0)
    return np.asarray(np.interp(values, old, new) + tails)
