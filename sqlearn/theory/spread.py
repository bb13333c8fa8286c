"""How spread out and how concentrated a distribution is: Goldberg's V, M and kappa."""

import functools
import math
from typing import Any, Literal

import attrs
import numpy as np

from oracles.arrays import Floats
from oracles.distributions import Box, Distribution, Gaussian, Mixture, Polytope, Product, Segment
from oracles.distributions.independent import BooleanCube
from sqlearn.theory.tube import Tube

_FLAT = 1e-13  # An eigenvalue of the correlations below this is rounding.
_WINDOW = 0.02  # The share of points in the slab whose width estimates a density.


@attrs.frozen
class Constant:
    """A figure and how it relates to the truth. Only an estimate may be too low."""

    value: float = attrs.field(converter=float)
    kind: Literal["exact", "upper bound", "estimate"] = "exact"


def largest_variance(inputs: Distribution) -> float:
    """V of Definition 6: the largest variance of a coordinate; infinite if one has none."""
    return float(np.nan_to_num(np.diag(inputs.covariance), nan=np.inf, posinf=np.inf).max())


def support_dimension(inputs: Distribution) -> int:
    """The dimension of S(D), the smallest affine subspace of probability 1."""
    covariance = np.nan_to_num(inputs.covariance, nan=1.0, posinf=1.0)
    deviations = np.sqrt(np.diag(covariance))
    varying = deviations > _FLAT * np.abs(np.nan_to_num(inputs.mean, posinf=0, neginf=0))
    scale = np.outer(deviations[varying], deviations[varying])
    return int(np.sum(np.linalg.eigvalsh(covariance[np.ix_(varying, varying)] / scale) > _FLAT))


def largest_density(inputs: Distribution) -> Constant:
    """M of Definition 6: the largest density of ``u @ x``, over unit vectors u along S(D).

    ====================================== ========================================= ===========
    Gaussian                               from the least nonzero eigenvalue         exact
    box, segment, polytope in a plane      the largest slice over the volume         exact
    atoms, tables, mass of lower dimension infinite                                  exact
    other polytope                         one over the least standard deviation     upper bound
    mixture (an estimate if a part's is)   the weighted sum of its parts'            upper bound
    product                                from each marginal's peak on a grid       estimate
    any other                              the densest of many slabs of a sample     estimate
    ====================================== ========================================= ===========
    """
    rank = support_dimension(inputs)
    if rank == 0:
        raise ValueError("M is undefined for a single point; give inputs that vary.")
    return Constant(math.inf) if inputs.support is not None else _density(inputs, rank)


def kappa(inputs: Distribution) -> Constant:
    """``d M^2 V``, which rescaling leaves unchanged. It is as exact as M is."""
    density = largest_density(inputs)
    return attrs.evolve(
        density, value=inputs.dimension * density.value * density.value * largest_variance(inputs)
    )


@functools.singledispatch
def _density(inputs: Distribution, rank: int) -> Constant:
    """For a distribution that is known only by its points: the narrowest of many slabs."""
    points = inputs.sample(2**15, rng=0)
    axes = np.linalg.eigh(inputs.covariance)[1][:, -rank:]
    turns = np.hstack([np.eye(rank), np.random.default_rng(0).normal(size=(rank, 200))])
    positions = np.sort((axes @ turns / np.linalg.norm(turns, axis=0)).T @ points.T)
    span = int(_WINDOW * len(points))
    width = float((positions[:, span:] - positions[:, :-span]).min())
    return Constant(span / len(points) / width if width else math.inf, "estimate")


@_density.register
def _(inputs: BooleanCube, rank: int) -> Constant:
    return Constant(math.inf)


@_density.register
def _(inputs: Gaussian, rank: int) -> Constant:
    return Constant(1 / (math.sqrt(2 * math.pi) * _least_deviation(inputs, rank)))


@_density.register
def _(inputs: Segment, rank: int) -> Constant:
    return Constant(1 / np.linalg.norm(inputs.direction))


@_density.register
def _(inputs: Box, rank: int) -> Constant:
    return Constant(_diagonal_slice(1 / inputs.sides[inputs.sides > 0]))


@_density.register
def _(inputs: Polytope, rank: int) -> Constant:
    if rank > 2:  # A log-concave density is at most one over its standard deviation.
        return Constant(1 / _least_deviation(inputs, rank), "upper bound")
    from scipy.spatial.distance import pdist

    sides = inputs.simplices[:, 1:] - inputs.simplices[:, :1]
    volume = np.linalg.svd(sides, compute_uv=False).prod(axis=1).sum() / rank
    return Constant((pdist(inputs.vertices).max() if rank == 2 else 1) / volume)


@_density.register
def _(inputs: Product, rank: int) -> Constant:
    varying = [marginal for marginal in inputs.marginals if marginal.var() != 0]
    if any(hasattr(marginal.dist, "pmf") for marginal in varying):
        return Constant(math.inf)
    # Uniform marginals are the worst case (Rogozin), but each peak is found on a grid.
    return Constant(_diagonal_slice(np.array([_peak(m) for m in varying])), "estimate")


@_density.register
def _(inputs: Tube, rank: int) -> Constant:
    peaks = np.array([2 / (math.pi * inputs.radius), 1 / math.sqrt(2 * math.pi)])
    return Constant(_diagonal_slice(peaks), "upper bound")


@_density.register
def _(inputs: Mixture, rank: int) -> Constant:
    if any(support_dimension(component) < rank for component in inputs.components):
        return Constant(math.inf)
    parts = [largest_density(component) for component in inputs.components]
    total = inputs.weights @ [part.value for part in parts]
    if any(part.kind == "estimate" for part in parts):
        return Constant(total, "estimate")
    return Constant(total, "upper bound" if math.isfinite(total) else "exact")


def _diagonal_slice(peaks: Floats) -> float:
    """By Ball's theorem, a box's densest slice is a diagonal of its two shortest sides."""
    return math.hypot(*np.sort(peaks)[-2:])


def _least_deviation(inputs: Distribution, rank: int) -> float:
    covariance = inputs.covariance
    if rank < inputs.dimension:
        return math.sqrt(np.linalg.eigvalsh(covariance)[-rank])
    # The inverse's largest eigenvalue stays accurate when the columns' scales differ widely.
    scale = np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    return 1 / math.sqrt(np.linalg.eigvalsh(np.linalg.inv(covariance / scale) / scale)[-1])


def _peak(marginal: Any) -> float:
    values = marginal.ppf(np.linspace(0, 1, 4097))
    with np.errstate(divide="ignore"):
        return float(np.nanmax(marginal.pdf(values[np.isfinite(values)])))
