"""Giving a distribution the figures that a study shows: by new weights, or by moved values."""

import functools
from collections.abc import Collection, Sequence

import attrs
import numpy as np
from scipy.special import logit

from oracles.arrays import Floats
from oracles.distributions import Nodes
from oracles.interface import Partition
from sqlearn.cells.averages import CellAverages
from sqlearn.cells.ranks import normal_scores
from sqlearn.cells.score import sigmoid
from sqlearn.cells.thinning import SAMPLE_ROWS, thinned

_TILTS = np.array([0.3, 0.3, 0.03, 0.03])
"""The prior SD of a tilt, in log weights: of a number's mean, spread, skewness and tails."""
_BYSTANDER_TILT = 0.03
"""Of a feature by which nobody was selected."""
_LEAST_RIDGE = 1e-3
"""Keeps the weights finite where no weights could give the margins."""
_SOLVED_ROWS = 2**16
_LARGEST_TIE = 0.15
"""A feature with this share of its rows at one value has levels, which cannot be moved."""
_LEAST_TAIL = 0.005


@attrs.frozen(slots=False, eq=False)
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

    @functools.cached_property
    def moments(self) -> Floats:
        """As ``[cell, moment]``, functions of mean 0 and about unit variance in the sample.

        For a number they are smooth, since matching every cell would copy the sample's noise.
        """
        shares = (self.shares * self.rows + 0.5) / (self.rows + len(self.shares) / 2)
        functions, roots = np.diag(shares**-0.5), np.sqrt(shares)[:, None]
        if self.is_smooth:
            powers = np.vander(normal_scores(shares), len(_TILTS) + 1, True)
            functions = np.linalg.qr(powers * roots)[0][:, 1:] / roots
        return functions - self.shares @ functions

    def moments_at(self, points: Floats) -> Floats:
        return self.moments[self.partition.locate(points[:, self.partition.focus])]


def cells_of(nodes: Nodes, margins: Sequence[Margin]) -> CellAverages:
    return CellAverages.of(nodes.points, nodes.weights, [margin.partition for margin in margins])


def calibration_shift(log_odds: Floats, weights: Floats, prevalence: float) -> float:
    """What to add to the log odds so that the mean risk is ``prevalence``."""
    shift = 0.0
    for _ in range(100):
        risks = sigmoid(log_odds + shift)
        mean = np.clip(risks @ weights, 1e-300, 1 - 1e-16)
        gap = logit(prevalence) - logit(mean)
        if abs(gap) < 1e-9:
            break
        slope = (risks * (1 - risks)) @ weights / (mean * (1 - mean))
        shift += gap / max(slope, 0.1)  # Newton's method, without its leaps.
    return float(shift)


def entropy_ratios(cells: CellAverages, functions: Floats, ridges: Floats) -> Floats:
    """Factors for the points' weights, nearest to 1 in entropy, that give each function mean 0.

    ``functions`` is ``[cell, function]``, and a point has the sum over its cells. This is entropy
    balancing (Hainmueller, 2012), solved in its dual. A function with a larger ridge is matched
    less closely.
    """
    from scipy.optimize import minimize

    def at_most(rows: int) -> CellAverages:
        return cells.subset(*thinned(cells.weights, rows)) if len(cells.weights) > rows else cells

    # In coordinates where the Hessian starts near the identity, a dozen steps suffice.
    some, few = at_most(_SOLVED_ROWS), at_most(SAMPLE_ROWS)
    columns = sum(functions[column] for column in few.cells.T)
    hessian = np.atleast_2d(np.cov(columns, rowvar=False, aweights=few.weights, ddof=0))
    axes = np.linalg.inv(np.linalg.cholesky(hessian + np.diag(ridges + 0.01))).T

    def tilted(rows: CellAverages, tilts: Floats) -> tuple[Floats, float]:
        logs = (functions @ tilts).take(rows.cells).sum(axis=1)
        ratios = np.exp(logs - logs.max())
        return ratios / (mean := rows.weights @ ratios), float(np.log(mean) + logs.max())

    def dual(point: Floats) -> tuple[float, Floats]:
        ratios, total = tilted(some, tilts := axes @ point)
        gradient = some.sums(ratios) @ functions + ridges * tilts
        return total + float(ridges @ tilts**2) / 2, gradient @ axes

    found = minimize(dual, np.zeros(len(axes)), jac=True, method="L-BFGS-B", tol=1e-9)
    return tilted(cells, axes @ found.x)[0]


def reweighted(nodes: Nodes, margins: Sequence[Margin], selecting: Collection[int] = ()) -> Nodes:
    """With the margins' moments, up to their sampling error.

    If only the features ``selecting`` chose the rows, the others mostly follow from those, and what
    is left of their difference is mostly the sample's noise.
    """
    from scipy.linalg import block_diag

    if not margins:
        return nodes
    ridges = []
    for margin in margins:
        tilts = _TILTS if margin.is_smooth else np.full(len(margin.shares), _TILTS[0])
        if selecting and margin.coordinate not in selecting:
            tilts = np.minimum(tilts, _BYSTANDER_TILT)
        ridges.append(1 / (margin.rows * tilts**2) + _LEAST_RIDGE)
    functions = block_diag(*(margin.moments for margin in margins))
    ratios = entropy_ratios(cells_of(nodes, margins), functions, np.concatenate(ridges))
    weights = nodes.weights * np.maximum(ratios, 1e-6)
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
